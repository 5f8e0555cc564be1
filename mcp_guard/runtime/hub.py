"""Runs the hub between one client and the relays of several servers.

One task reads the client, and one reads each relay. A reader waits only for the side that it has just
written to. The client's reader serves all servers, so it waits for one of them only briefly.
"""

import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from mcp_guard.guard.actions import ToClient
from mcp_guard.hub.actions import Action
from mcp_guard.hub.hub import Hub
from mcp_guard.retrieval.tool import definition
from mcp_guard.runtime.relay import LAST_ANSWERS_SECONDS
from mcp_guard.transports.endpoint import Closed, Endpoint
from mcp_guard.transports.memory import Mailbox, MemoryEndpoint
from mcp_guard.transports.waiting import Wakeup

RunRelay = Callable[[Endpoint], Awaitable[object]]

STALL_SECONDS = 1.0
"""A server whose queue stays full for this long has stopped reading."""

_log = logging.getLogger("mcp_guard")


async def run_hub(client: Endpoint, servers: Mapping[str, RunRelay], retrieval_tool: str | None) -> None:
    """Serve one client until it closes. Each relay is given the endpoint that is its client."""
    hub = Hub(servers, definition(retrieval_tool) if retrieval_tool else None, anyio.current_time)
    async with anyio.create_task_group() as tasks:
        await _Switchboard(hub, client, tasks).run(servers)
        tasks.cancel_scope.cancel()


class _Line:
    """The two queues between the hub and one relay."""

    def __init__(self) -> None:
        self.to_relay = Mailbox()
        self.from_relay = Mailbox()
        self.scope = anyio.CancelScope()
        self.is_backed_up = False

    async def run(self, relay: RunRelay) -> None:
        with self.scope:
            await relay(MemoryEndpoint(self.to_relay, self.from_relay))


class _Switchboard:
    def __init__(self, hub: Hub, client: Endpoint, tasks: TaskGroup) -> None:
        self._hub = hub
        self._client = client
        self._tasks = tasks
        self._lines: dict[str, _Line] = {}
        self._catching_up = 0
        """How many servers are backed up, but not yet taken for stalled."""
        self._has_ended = False
        self._progress = Wakeup()
        self._deadline: float | None = None
        self._deadline_moved = Wakeup()

    async def run(self, servers: Mapping[str, RunRelay]) -> None:
        self._tasks.start_soon(self._keep_time)
        async with anyio.create_task_group() as relays:
            for name, relay in servers.items():
                line = self._lines[name] = _Line()
                relays.start_soon(line.run, relay)
                self._tasks.start_soon(self._read_server, name, line)
            await self._read_client()
            await self._finish()

    async def _read_client(self) -> None:
        with suppress(Closed):
            while True:
                if self._perform(self._hub.from_client(await self._client.receive())):
                    await self._client.drain()
                while self._catching_up:
                    await self._progress.wait()

    async def _read_server(self, name: str, line: _Line) -> None:
        while True:
            received = await line.from_relay.take()
            if not self._has_ended and self._perform(self._hub.from_server(name, received)):
                await self._client.drain()

    async def _keep_time(self) -> None:
        while True:
            with anyio.move_on_at(math.inf if self._deadline is None else self._deadline):
                await self._deadline_moved.wait()
            self._perform(self._hub.time_passed())

    async def _finish(self) -> None:
        self._perform(self._hub.client_closed())
        with anyio.move_on_after(LAST_ANSWERS_SECONDS):
            while self._hub.owes_answers:
                await self._progress.wait()
        self._perform(self._hub.give_up())
        self._has_ended = True  # the errors of relays that are being stopped are no news
        for name, line in self._lines.items():
            line.to_relay.close(Closed("the client closed the connection"))
            if not self._hub.is_idle(name):  # its relay would wait all over again
                line.scope.cancel()

    def _perform(self, actions: list[Action]) -> bool:
        """Whether anything went to the client."""
        wrote_to_client = False
        for action in actions:
            if isinstance(action, ToClient):
                self._client.send(action.packet)
                wrote_to_client = True
                continue
            line = self._lines[action.name]
            line.to_relay.put(action.message)
            if line.to_relay.full and not line.is_backed_up:
                line.is_backed_up = True
                self._catching_up += 1
                self._tasks.start_soon(self._watch_backlog, action.name, line)
        self._progress.fire()
        if (deadline := self._hub.deadline) != self._deadline:
            self._deadline = deadline
            self._deadline_moved.fire()
        return wrote_to_client

    async def _watch_backlog(self, name: str, line: _Line) -> None:
        with anyio.move_on_after(STALL_SECONDS):
            await line.to_relay.wait_for_room()
        self._catching_up -= 1
        self._progress.fire()
        if line.to_relay.full:
            _log.warning(
                "the server %r has stopped reading: requests for it are refused until it reads", name
            )
            self._hub.set_stalled(name, True)
            await line.to_relay.wait_for_room()
            self._hub.set_stalled(name, False)
        line.is_backed_up = False
