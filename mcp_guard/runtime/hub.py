"""Runs the hub between one client and the relays of several servers.

One task reads the client, and one reads each relay. A reader waits only for the side that it has just
written to. The client's reader serves all servers, so it waits for one of them only briefly.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from mcp_guard.hub.backend import Action
from mcp_guard.hub.hub import Hub
from mcp_guard.retrieval.tool import definition
from mcp_guard.rpc.incoming import ToClient
from mcp_guard.runtime.relay import keep_time
from mcp_guard.transports.endpoint import SHUTDOWN, Closed, Endpoint, Mailbox, MemoryEndpoint, Wakeup

RunRelay = Callable[[Endpoint], Awaitable[object]]

STALL_SECONDS = 1.0
"""A server whose queue stays full for this long has stopped reading."""

_log = logging.getLogger("mcp_guard")


async def run_hub(client: Endpoint, servers: Mapping[str, RunRelay], retrieval_tool: str | None) -> None:
    """Serve one client until it closes. Each relay is given the endpoint that is its client."""
    hub = Hub(servers, definition(retrieval_tool) if retrieval_tool else None, anyio.current_time)
    async with anyio.create_task_group() as tasks:
        await _HubLoop(hub, client, tasks).run(servers)
        tasks.cancel_scope.cancel()


class _RelayQueues:
    """The two queues between the hub and one relay."""

    def __init__(self) -> None:
        self.to_relay, self.from_relay = Mailbox(), Mailbox()
        self.scope = anyio.CancelScope()
        self.is_backed_up = False

    async def run(self, relay: RunRelay) -> None:
        with self.scope:
            await relay(MemoryEndpoint(self.to_relay, self.from_relay))


class _HubLoop:
    def __init__(self, hub: Hub, client: Endpoint, tasks: TaskGroup) -> None:
        self._hub, self._client, self._tasks = hub, client, tasks
        self._queues: dict[str, _RelayQueues] = {}
        self._catching_up = 0
        """How many servers are backed up, but not yet taken for stalled."""
        self._has_ended = False
        self._progress = Wakeup()

    async def run(self, servers: Mapping[str, RunRelay]) -> None:
        self._tasks.start_soon(keep_time, self._hub.deadlines, lambda: self._perform(self._hub.time_passed()))
        async with anyio.create_task_group() as relays:
            for name, relay in servers.items():
                queues = self._queues[name] = _RelayQueues()
                relays.start_soon(queues.run, relay)
                self._tasks.start_soon(self._read_server, name, queues)
            await self._read_client()
            await self._finish()

    async def _read_client(self) -> None:
        with suppress(Closed):
            while True:
                if self._perform(self._hub.from_client(await self._client.receive())):
                    await self._client.drain()
                while self._catching_up:
                    await self._progress.wait()

    async def _read_server(self, name: str, queues: _RelayQueues) -> None:
        while True:
            received = await queues.from_relay.take()
            wrote = not self._has_ended and self._perform(self._hub.from_server(name, received))
            del received  # or an idle connection would keep its last result
            if wrote:
                await self._client.drain()

    async def _finish(self) -> None:
        self._perform(self._hub.client_closed())
        with anyio.move_on_after(SHUTDOWN.answers):
            while self._hub.requests.open:
                await self._progress.wait()
        self._perform(self._hub.give_up())
        self._has_ended = True  # the errors of relays that are being stopped are no news
        for name, queues in self._queues.items():
            queues.to_relay.close(Closed("the client closed the connection"))
            if self._hub.servers[name].requester.waiting:  # its relay would wait all over again
                queues.scope.cancel()

    def _perform(self, actions: list[Action]) -> bool:
        """Carry out actions, and return whether anything went to the client."""
        wrote_to_client = False
        for action in actions:
            if isinstance(action, ToClient):
                self._client.send(action.packet)
                wrote_to_client = True
                continue
            queues = self._queues[action.name]
            queues.to_relay.put(action.message)
            if queues.to_relay.full and not queues.is_backed_up:
                queues.is_backed_up = True
                self._catching_up += 1
                self._tasks.start_soon(self._watch_backlog, action.name, queues)
        self._progress.fire()
        return wrote_to_client

    async def _watch_backlog(self, name: str, queues: _RelayQueues) -> None:
        with anyio.move_on_after(STALL_SECONDS):
            await queues.to_relay.wait_for_room()
        self._catching_up -= 1
        self._progress.fire()
        if queues.to_relay.full:
            _log.warning("the server %r has stopped reading, so requests for it are refused", name)
            self._hub.servers[name].set_stalled(True)
            await queues.to_relay.wait_for_room()
            self._hub.servers[name].set_stalled(False)
        queues.is_backed_up = False
