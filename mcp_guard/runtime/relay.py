"""The relay: it feeds the Guard from two endpoints, and carries out what the Guard asks.

Sending never waits, and each direction stops reading only while the side that it writes to is
behind. So memory is bounded, and the two directions cannot hold each other up.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from mcp_guard.guard import actions
from mcp_guard.guard.guard import Guard
from mcp_guard.guard.record import CallRecord
from mcp_guard.runtime.originals import Originals
from mcp_guard.transports.endpoint import HIGH_WATER_BYTES, Closed, Connect, Endpoint
from mcp_guard.transports.waiting import Wakeup
from mcp_guard.wire.message import Failure, Received

A = TypeVar("A")
T = TypeVar("T")

LAST_ANSWERS_SECONDS = 5.0
"""How long requests may still wait once the client has stopped sending."""
_INLINE_BYTES = 4 << 20
"""A larger result is clipped in a thread, so that other calls go on."""
_MOST_THREADS = 4
_QUIET_SECONDS = 5.0

logger = logging.getLogger("mcp_guard")


@dataclass
class Relay:
    guard: Guard
    client: Endpoint
    connect: Connect
    originals: Originals
    report: Callable[[CallRecord], None]
    label: str = ""
    """Opens each log line, where there are several servers."""
    failure: str | None = None
    """Why the upstream is down, or turned the last request away."""

    def __post_init__(self) -> None:
        self._tasks: TaskGroup = anyio.create_task_group()
        self._upstream: Endpoint | None = None
        self._connection = anyio.CancelScope()
        self._progress = Wakeup()
        self._threads = 0
        self._quiet_until = 0.0

    async def run(self) -> None:
        async with self._tasks:
            self._tasks.start_soon(self._serve_upstream, 0.0)
            try:
                await self._read_client()
                with anyio.move_on_after(LAST_ANSWERS_SECONDS):
                    while not self.guard.idle:
                        await self._progress.wait()
            finally:
                self._tasks.cancel_scope.cancel()
                self._perform(self.guard.shut_down())

    async def _read_client(self) -> None:
        guard, client = self.guard, self.client
        while True:
            try:
                self._perform(guard.from_client(await client.receive()))
            except Closed:
                return
            if self._upstream is not None:
                await self._upstream.drain()
            await client.drain()
            while guard.backlog_bytes > HIGH_WATER_BYTES:
                await self._progress.wait()

    async def _serve_upstream(self, delay: float) -> None:
        """One connection, from its start to its loss."""
        if delay:
            await anyio.sleep(delay)
        try:
            with anyio.CancelScope() as self._connection:
                async with self.connect() as upstream:
                    await self._read_upstream(upstream)
        except Closed as closed:
            self._lose(closed)

    async def _read_upstream(self, upstream: Endpoint) -> None:
        guard = self.guard
        self._upstream, self.failure = upstream, None
        self._perform(guard.connected())
        try:
            while self._upstream is upstream:
                received = await upstream.receive()
                if self._upstream is upstream:
                    self.failure = _turned_away(received)
                    self._perform(guard.from_upstream(received))
                await self.client.drain()
                while self._threads >= _MOST_THREADS:
                    await self._progress.wait()
        except Closed as closed:
            # Requests are answered now, and not once what is left of the upstream has been ended.
            if self._upstream is upstream:
                self._lose(closed)

    def _lose(self, closed: Closed) -> None:
        if closed.reason != self.failure:
            self._log(closed.reason)
        self._upstream, self.failure = None, closed.reason
        self._perform(self.guard.lost(closed.reason, closed.unrun))

    def _perform(self, todo: list[actions.Action]) -> None:
        for action in todo:
            if isinstance(action, actions.ToClient):
                self.client.send(action.packet)
            elif isinstance(action, actions.ToUpstream):
                if self._upstream is not None:
                    self._upstream.send(action.packet)
            else:
                self._perform_rare(action)
        self._progress.fire()

    def _perform_rare(self, action: actions.Action) -> None:
        match action:
            case actions.Cap(message) if len(message.raw) > _INLINE_BYTES or self.originals.may_wait(action):
                self._threads += 1
                self._tasks.start_soon(self._cap_in_thread, action)
            case actions.Cap():
                self._perform(self.guard.capped(action, _outcome(self.originals.cap, action)))
            case actions.Retrieve():
                self._tasks.start_soon(self._retrieve, action)
            case actions.Connect(delay):
                self._tasks.start_soon(self._serve_upstream, delay)
            case actions.Disconnect(reason):
                self._connection.cancel()
                self._lose(Closed(reason))
            case actions.Wake():
                self._tasks.start_soon(self._wake, action)
            case actions.Log(line, repetitive=False):
                self._log(line)
            case actions.Log(line) if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + _QUIET_SECONDS
                self._log(line)
            case actions.Report(record):
                self.report(record)

    async def _cap_in_thread(self, cap: actions.Cap) -> None:
        work = partial(_outcome, self.originals.cap, cap)
        # A limiter of its own, as slow retrievals may have taken every thread of the shared one.
        outcome = await anyio.to_thread.run_sync(
            work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
        )
        self._threads -= 1
        self._perform(self.guard.capped(cap, outcome))

    async def _retrieve(self, retrieve: actions.Retrieve) -> None:
        work = partial(_outcome, self.originals.read, retrieve.arguments)
        outcome = await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
        self._perform(self.guard.retrieved(retrieve, outcome))

    async def _wake(self, wake: actions.Wake) -> None:
        await anyio.sleep(wake.seconds)
        self._perform(self.guard.wake(wake.token))

    def _log(self, line: str) -> None:
        logger.info("%s%s", self.label, line)


def _turned_away(received: Received) -> str | None:
    return received.reason if isinstance(received, Failure) and not received.may_have_run else None


def _outcome(work: Callable[[A], T], argument: A) -> T | Exception:
    try:
        return work(argument)
    except Exception as error:
        return error
