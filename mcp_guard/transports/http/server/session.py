"""One client that has a session, as an Endpoint.

Each message from the server goes out on exactly one of the client's responses. A disconnect is not
a cancellation. A client that reads slowly holds up its own upstream, and nobody else's.
"""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES, Closed
from mcp_guard.transports.http.server.exchange import HttpExchange
from mcp_guard.transports.http.server.response_stream import Backlog, ResponseStream
from mcp_guard.transports.memory import Mailbox
from mcp_guard.wire import ids
from mcp_guard.wire.message import (
    INTERNAL_ERROR,
    Message,
    Packet,
    Received,
    RequestId,
    elements,
    error_response,
)


def cut_short(request_id: RequestId, reason: str) -> Message:
    text = f"mcp-guard: no answer came, because {reason}. The request may have run."
    return error_response(request_id, INTERNAL_ERROR, text)


class Session(ABC):
    """What both transports with sessions have in common."""

    def __init__(self) -> None:
        self.id = secrets.token_urlsafe(24)
        self.inbox = Mailbox()
        self.closed = anyio.Event()
        self._backlog = Backlog()
        self._running: dict[RequestId, ResponseStream] = {}
        self._streams: list[ResponseStream] = []
        self._users = 0
        self._last_used = time.monotonic()

    async def receive(self) -> Received:
        return await self.inbox.take()

    @abstractmethod
    async def post(self, exchange: HttpExchange, received: Received) -> None:
        """Take the body of a POST, and write its response."""

    @abstractmethod
    def send(self, packet: Packet) -> None: ...

    async def drain(self) -> None:
        while self._backlog.size > HIGH_WATER_BYTES and self.inbox.closed is None:
            await self._backlog.shrunk.wait()

    @property
    def busy(self) -> bool:
        return bool(self._running or self._backlog.size)

    @property
    def idle_seconds(self) -> float:
        return 0 if self._users else time.monotonic() - self._last_used

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._last_used = time.monotonic()

    def close(self, reason: str = "the session was closed") -> None:
        """Take no more from the client. Running requests can still be answered."""
        self.inbox.close(Closed(reason))
        self.closed.set()
        self._backlog.shrunk.fire()

    def end(self, reason: str) -> None:
        """Answer what still runs, and end every response."""
        self.close(reason)
        for request_id in list(self._running):
            self.send(cut_short(request_id, reason))
        for stream in self._streams:
            stream.finish()

    async def _deliver_stream(self, stream: ResponseStream) -> None:
        self._streams.append(stream)
        try:
            await stream.deliver()
        finally:
            self._streams.remove(stream)

    def _admit(self, received: Received) -> None:
        """Pass on what the client sent. What it cancels will get no answer."""
        self.inbox.put(received)
        for part in elements(received):
            if isinstance(part, Message) and (cancelled := ids.cancelled_id(part)) is not None:
                self._cancel(cancelled)

    def _cancel(self, request_id: RequestId) -> None:
        self._running.pop(request_id, None)


def requests_in(received: Received) -> list[RequestId]:
    return [
        part.id
        for part in elements(received)
        if isinstance(part, Message) and part.is_request and part.id is not None
    ]


def answered_by(packet: Packet) -> list[RequestId]:
    return [
        part.id
        for part in elements(packet)
        if isinstance(part, Message) and part.is_response and part.id is not None
    ]
