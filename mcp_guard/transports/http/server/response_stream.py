"""What is on its way to a client in one HTTP response.

The first message decides the form: an answer goes as plain JSON, with a status of its own, and
anything else opens an event stream. So does a long silence, which needs keep-alives.

Bytes stay here, where they are counted, until the socket takes them.
"""

import asyncio

import anyio

from mcp_guard.transports.budget import SendQueue
from mcp_guard.transports.endpoint import Wakeup
from mcp_guard.transports.http.server.exchange import JSON_TYPE, HttpExchange, content_length
from mcp_guard.wire.framing import one_line
from mcp_guard.wire.message import Packet

KEEP_ALIVE_SECONDS = 15.0

_QUICK_SECONDS = 0.05
"""A response that is ready this soon is spared the task that watches for a disconnect."""
_CHUNK_BYTES = 1 << 18
_EVENT_START = b"event: message\ndata: "
_KEEP_ALIVE = b": keep-alive\n\n"
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)


def event(packet: Packet) -> bytes:
    return b"%b%b\n\n" % (_EVENT_START, one_line(packet))


class Backlog:
    """The bytes that wait in all the streams of one Endpoint."""

    def __init__(self) -> None:
        self.size = 0
        self.shrunk = Wakeup()
        self.stalled: dict[ResponseStream, None] = {}
        """The streams that wait for their sockets, the longest waiting first."""

    def release(self, count: int) -> None:
        self.size -= count
        self.shrunk.fire()

    def shed(self, limit: int) -> None:
        """Give up on clients that do not read, until at most `limit` bytes wait."""
        while self.size > limit and self.stalled:
            next(iter(self.stalled)).abandon()


class ResponseStream:
    def __init__(self, exchange: HttpExchange, backlog: Backlog) -> None:
        self._exchange = exchange
        self._backlog = backlog
        self._changed = Wakeup()
        self._status = 200
        self._streaming = False
        self._abandoned = False
        self._watching: anyio.CancelScope | None = None
        self.open = True
        """Whether it still takes messages."""
        self.unsent = SendQueue()

    @property
    def takes_events(self) -> bool:
        return self.open and (self._streaming or self._exchange.accepts_events)

    def open_stream(self, opening: bytes = _KEEP_ALIVE) -> None:
        self._streaming = True
        self._add(opening)

    def put(self, packet: Packet) -> None:
        """Add an event, unless the client takes nothing but its answer."""
        if self.takes_events:
            self._add_event(packet)

    def answer(self, packet: Packet, status: int = 200) -> None:
        """Add the last message."""
        self._status = status
        if self._streaming:
            self._add_event(packet)
        else:
            self._add(packet.raw, packet.claim)
        self.open = False

    def finish(self) -> None:
        """End with no answer."""
        if not self._streaming and self.open:
            self._streaming, self._status = self.takes_events, 202
        self.open = False
        self._changed.fire()

    def abandon(self) -> None:
        """Drop what is queued, and end `deliver`."""
        self.open, self._abandoned = False, True
        self._backlog.release(self.unsent.size)
        self.unsent = SendQueue()
        self._backlog.stalled.pop(self, None)
        if self._watching is not None:
            self._watching.cancel()

    async def deliver(self) -> None:
        """Write the response. Returns when it is whole, or when the client has left."""
        try:
            await self._wait(_QUICK_SECONDS)
            if not self.open and self.unsent.size <= _CHUNK_BYTES:
                await self._write()
                return
            async with anyio.create_task_group() as tasks:
                self._watching = tasks.cancel_scope
                tasks.start_soon(self._abandon_on_disconnect)
                await self._write()
                tasks.cancel_scope.cancel()
        finally:
            self._watching = None
            self.abandon()

    async def _abandon_on_disconnect(self) -> None:
        await self._exchange.wait_for_disconnect()
        self.abandon()

    async def _write(self) -> None:
        await self._wait_with_keep_alives()
        if self._streaming:
            await self._exchange.start(200, *_STREAM_HEADERS)
        else:
            await self._exchange.start(self._status, JSON_TYPE, content_length(self.unsent.size))
        more = True
        while more and not self._abandoned:
            await self._wait_with_keep_alives()
            chunk = self.unsent.take(_CHUNK_BYTES)
            self._backlog.release(len(chunk))
            more = self.open or self.unsent.size > 0
            self._backlog.stalled[self] = None  # others see this only if the write has to wait
            await self._exchange.write(chunk, more=more)
            self._backlog.stalled.pop(self, None)

    async def _wait_with_keep_alives(self) -> None:
        while self.open and not self.unsent.size:
            await self._wait(KEEP_ALIVE_SECONDS)
            if not self.unsent.size and self.takes_events:
                self.open_stream()

    async def _wait(self, seconds: float) -> None:
        if self.open and not self.unsent.size:
            timer = asyncio.get_running_loop().call_later(seconds, self._changed.fire)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()

    def _add_event(self, packet: Packet) -> None:
        self._streaming = True
        self._add(one_line(packet), packet.claim, _EVENT_START, b"\n\n")

    def _add(self, data: bytes, claim: object = None, before: bytes = b"", after: bytes = b"") -> None:
        if self.open:
            self.unsent.add(data, claim, before, after)
            self._backlog.size += len(before) + len(data) + len(after)
            self._changed.fire()
