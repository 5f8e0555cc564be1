"""Packets in order, each in a task of its own, over whichever transport the server speaks.

Requests do not wait for one another. All wait behind `initialize`, and for a while behind a notification.
"""

import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from mcp_guard.config.targets import Remote
from mcp_guard.transports.endpoint import Endpoint
from mcp_guard.transports.http.client.client import Client
from mcp_guard.transports.http.client.ledger import Exchange, Ledger
from mcp_guard.transports.http.client.problems import Expired, Problem
from mcp_guard.transports.http.client.sse import Sse
from mcp_guard.transports.http.client.streamable import Streamable
from mcp_guard.transports.http.tool_schemas import ToolSchemas
from mcp_guard.wire import ids
from mcp_guard.wire.message import Message, Packet, Received

EXPIRY_SECONDS = 30
"""How long calls that still run on an expired session may keep the next session waiting."""
ORDER_SECONDS = 2
"""How long a packet waits for the one before it to get there."""
_GOODBYE_SECONDS = 1
_LISTING_SECONDS = 10
_MOST_OUT_OF_TURN = 32
_WRONG_TRANSPORT = (400, 404, 405)


@asynccontextmanager
async def connect(remote: Remote, max_message_bytes: int) -> AsyncIterator[Endpoint]:
    """Nothing is sent until the first packet is, so that packet's request gets the cause of any failure."""
    raised = None
    async with anyio.create_task_group() as tasks:
        try:
            endpoint = RemoteEndpoint(remote, tasks, max_message_bytes)
            try:
                yield endpoint
            finally:
                with anyio.CancelScope(shield=True):
                    await endpoint.close()
        except Exception as error:  # the task group would wrap it in an ExceptionGroup
            raised = error
    if raised is not None:
        raise raised


class RemoteEndpoint:
    def __init__(self, remote: Remote, tasks: TaskGroup, limit: int) -> None:
        self._tasks = tasks
        self._client = Client(remote, tasks)
        self._ledger = Ledger()
        self._schemas = ToolSchemas(self.send, _LISTING_SECONDS)
        self._streamable = Streamable(self._client, self._ledger, self._schemas, tasks, limit)
        self._sse = Sse(self._client, self._ledger, tasks, limit)
        self._transport = remote.transport
        self._queue: deque[Exchange] = deque()
        self._held = self._expired = False
        self._out_of_turn = anyio.Semaphore(_MOST_OUT_OF_TURN)

    async def receive(self) -> Received:
        while self._schemas.take_own_answer(received := await self._ledger.inbox.take()):
            pass
        return received

    def send(self, packet: Packet) -> None:
        exchange = self._ledger.open(packet)
        cancelled = self._ledger.settle(ids.cancelled_id(packet)) if isinstance(packet, Message) else None
        if self._over:
            self._ledger.hand_back(exchange)
        elif cancelled is not None or (isinstance(packet, Message) and packet.is_response):
            self._tasks.start_soon(self._run_out_of_turn, exchange, cancelled)
        else:
            self._queue.append(exchange)
            self._advance()

    async def drain(self) -> None:
        await self._until(lambda: not self._ledger.backed_up)

    async def close(self) -> None:
        """Let the last packets out, end the session, and stop every task."""
        await self._until(lambda: self._over or not self._ledger.unwritten_bytes, _GOODBYE_SECONDS)
        self._ledger.close("the connection was closed")
        self._tasks.cancel_scope.cancel()
        if not self._expired:
            with anyio.move_on_after(_GOODBYE_SECONDS):
                await self._streamable.end_session()
        await self._client.close()

    @property
    def _over(self) -> bool:
        return self._expired or self._ledger.inbox.closed is not None

    def _advance(self) -> None:
        while self._queue and not self._held:
            exchange = self._queue.popleft()
            if self._over:
                self._ledger.hand_back(exchange)
                continue
            self._tasks.start_soon(self._run, exchange)
            if exchange.method == "initialize" or not exchange.has_requests:
                self._held = True
                self._tasks.start_soon(self._hold_behind, exchange)

    async def _hold_behind(self, exchange: Exchange) -> None:
        if exchange.has_requests:
            await self._until(lambda: not exchange.waiting)
        else:
            await self._until(lambda: exchange.finished, ORDER_SECONDS)
        self._held = False
        self._advance()

    async def _run_out_of_turn(self, exchange: Exchange, cancelled: Exchange | None) -> None:
        """A response or a cancellation, for which the request at the head of the queue may be waiting."""
        if cancelled is not None and not cancelled.waiting:
            if cancelled.started:
                await self._until(lambda: cancelled.written, ORDER_SECONDS)
            cancelled.scope.cancel()
        async with self._out_of_turn:
            await self._run(exchange)

    async def _run(self, exchange: Exchange) -> None:
        try:
            if self._over or (exchange.has_requests and not exchange.waiting):
                self._ledger.hand_back(exchange)
                return
            exchange.started = True
            with exchange.scope:
                await self._carry(exchange)
        except Problem as problem:
            self._ledger.fail(exchange, problem)
        except Expired:
            self._ledger.hand_back(exchange)
            await self._expire()
        except Exception as error:  # a bug costs one request, not the connection
            self._ledger.fail(exchange, Problem(f"the guard's HTTP client raised {type(error).__name__}"))
        finally:
            self._ledger.finish(exchange)

    async def _carry(self, exchange: Exchange) -> None:
        if self._transport != "sse":
            try:
                await self._streamable.carry(exchange)
                return
            except Problem as problem:
                if not self._may_be_sse(exchange, problem):
                    raise
                await self._fall_back(problem)
        await self._sse.carry(exchange)

    def _may_be_sse(self, exchange: Exchange, problem: Problem) -> bool:
        if self._transport == "http" or self._streamable.confirmed or problem.status not in _WRONG_TRANSPORT:
            return False
        if exchange.method == "server/discover":  # a client falls back from this by itself, to `initialize`
            return False
        return exchange.method == "initialize" or problem.error is None

    async def _fall_back(self, first: Problem) -> None:
        try:
            await self._sse.open()
        except Problem as second:
            raise first if second.status in (200, *_WRONG_TRANSPORT) else second from None
        self._transport = "sse"

    async def _expire(self) -> None:
        if not self._expired:
            self._expired = True
            await self._until(lambda: self._ledger.idle, EXPIRY_SECONDS)
            self._ledger.close("the server ended the session")

    async def _until(self, condition: Callable[[], bool], seconds: float = math.inf) -> None:
        if not condition():
            with anyio.move_on_after(seconds):
                while not condition():
                    await self._ledger.changed.wait()
