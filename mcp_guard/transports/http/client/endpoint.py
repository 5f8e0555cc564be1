"""Packets in order, each in a task of its own, over whichever transport the server speaks.

Requests do not wait for one another. All wait behind `initialize`, and for a while behind a notification.
"""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from mcp_guard.config.targets import Remote
from mcp_guard.transports.endpoint import SHUTDOWN, Endpoint
from mcp_guard.transports.http.client.errors import SessionExpired, TransferError
from mcp_guard.transports.http.client.http_client import HttpClient
from mcp_guard.transports.http.client.sse import SseTransport
from mcp_guard.transports.http.client.streamable import StreamableTransport
from mcp_guard.transports.http.client.transfers import OpenTransfers, Transfer
from mcp_guard.transports.http.mcp_headers import ToolSchemas
from mcp_guard.wire import protocol
from mcp_guard.wire.message import Message, Packet, Received

EXPIRY_SECONDS = 30
"""How long calls that still run on an expired session may keep the next session waiting."""
ORDER_SECONDS = 2
"""How long a packet waits for the one before it to get there."""
_LISTING_SECONDS = 10
_MOST_OUT_OF_TURN = 32
_WRONG_TRANSPORT = (400, 404, 405)


@asynccontextmanager
async def connect(remote: Remote, max_message_bytes: int) -> AsyncIterator[Endpoint]:
    """Open an Endpoint to a URL. It connects with the first packet, whose request gets any failure."""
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
        self._client = HttpClient(remote, tasks)
        self._transfers = OpenTransfers(self._client)
        self._changed = self._transfers.changed
        self._schemas = ToolSchemas(self.send, _LISTING_SECONDS)
        self._streamable = StreamableTransport(self._client, self._transfers, self._schemas, tasks, limit)
        self._sse = SseTransport(self._client, self._transfers, tasks, limit)
        self._transport = remote.transport
        self._queue: deque[Transfer] = deque()
        self._held = self._expired = False
        self._out_of_turn = anyio.Semaphore(_MOST_OUT_OF_TURN)

    async def receive(self) -> Received:
        while self._schemas.requester.take(received := await self._transfers.inbox.take()):
            del received  # or an idle connection would keep it
        return received

    def send(self, packet: Packet) -> None:
        transfer = self._transfers.open(packet)
        cancelled = (
            self._transfers.settle(protocol.cancelled_id(packet)) if isinstance(packet, Message) else None
        )
        if self._over:
            self._transfers.hand_back(transfer)
        elif cancelled is not None or (isinstance(packet, Message) and packet.is_response):
            self._tasks.start_soon(self._run_out_of_turn, transfer, cancelled)
        else:
            self._queue.append(transfer)
            self._advance()

    async def drain(self) -> None:
        await self._changed.until(lambda: not self._transfers.backed_up)

    async def close(self) -> None:
        """Let the last packets out, end the session, and stop every task."""
        await self._changed.until(lambda: self._over or not self._transfers.unwritten_bytes, SHUTDOWN.grace)
        self._transfers.close("the connection was closed")
        self._tasks.cancel_scope.cancel()
        if not self._expired:
            with anyio.move_on_after(SHUTDOWN.grace):
                await self._streamable.end_session()
        await self._client.close()

    @property
    def _over(self) -> bool:
        return self._expired or self._transfers.inbox.closed is not None

    def _advance(self) -> None:
        """Start the queued packets, up to one that the rest must wait behind."""
        while self._queue and not self._held:
            transfer = self._queue.popleft()
            if self._over:
                self._transfers.hand_back(transfer)
                continue
            self._tasks.start_soon(self._run, transfer)
            if transfer.method == "initialize" or not transfer.has_requests:
                self._held = True
                self._tasks.start_soon(self._hold_behind, transfer)

    async def _hold_behind(self, transfer: Transfer) -> None:
        if transfer.has_requests:
            await self._changed.until(lambda: not transfer.waiting)
        else:
            await self._changed.until(lambda: transfer.finished, ORDER_SECONDS)
        self._held = False
        self._advance()

    async def _run_out_of_turn(self, transfer: Transfer, cancelled: Transfer | None) -> None:
        """Send a response or a cancellation at once, as the head of the queue may be waiting for it."""
        if cancelled is not None and not cancelled.waiting:
            if cancelled.started:
                await self._changed.until(lambda: cancelled.written, ORDER_SECONDS)
            cancelled.scope.cancel()
        async with self._out_of_turn:
            await self._run(transfer)

    async def _run(self, transfer: Transfer) -> None:
        try:
            if self._over or (transfer.has_requests and not transfer.waiting):
                self._transfers.hand_back(transfer)
                return
            transfer.started = True
            with transfer.scope:
                await self._send(transfer)
        except TransferError as failure:
            self._transfers.fail(transfer, failure)
        except SessionExpired:
            self._transfers.hand_back(transfer)
            await self._expire()
        except Exception as error:  # a bug costs one request, not the connection
            reason = f"the guard's HTTP client raised {type(error).__name__}"
            self._transfers.fail(transfer, TransferError(reason))
        finally:
            self._transfers.finish(transfer)

    async def _send(self, transfer: Transfer) -> None:
        if self._transport != "sse":
            try:
                await self._streamable.send(transfer)
                return
            except TransferError as failure:
                if not self._may_be_sse(transfer, failure):
                    raise
                await self._fall_back(failure)
        await self._sse.send(transfer)

    def _may_be_sse(self, transfer: Transfer, failure: TransferError) -> bool:
        if self._transport == "http" or self._streamable.confirmed or failure.status not in _WRONG_TRANSPORT:
            return False
        if transfer.method == "server/discover":  # a client falls back from this by itself, to `initialize`
            return False
        return transfer.method == "initialize" or failure.error is None

    async def _fall_back(self, first: TransferError) -> None:
        try:
            await self._sse.open()
        except TransferError as second:
            raise first if second.status in (200, *_WRONG_TRANSPORT) else second from None
        self._transport = "sse"

    async def _expire(self) -> None:
        if not self._expired:
            self._expired = True
            await self._changed.until(lambda: self._transfers.idle, EXPIRY_SECONDS)
            self._transfers.close("the server ended the session")
