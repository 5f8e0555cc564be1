"""One HTTP request and its response, on bare ASGI."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

import anyio

from mcp_guard.transports.budget import in_flight, parse_in_thread
from mcp_guard.wire.framing import FrameBuffer
from mcp_guard.wire.message import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    Failure,
    Received,
    RequestId,
    error_response,
)
from mcp_guard.wire.parse import parse

Event = Mapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
Header = tuple[bytes, bytes]

JSON_TYPE = (b"content-type", b"application/json")

_DISCARD_SECONDS = 2
"""How long a body past the limit is still read, because its id may stand at its end."""


class HttpRefusal(Exception):
    """Ends a request with an HTTP error, whose body is a JSON-RPC error."""

    def __init__(
        self,
        status: int,
        text: str,
        *,
        code: int = INVALID_REQUEST,
        request_id: RequestId | None = None,
        data: object = None,
        headers: Iterable[Header] = (),
    ) -> None:
        super().__init__(text)
        self.status = status
        self.body = error_response(request_id, code, f"mcp-guard: {text}", data).raw
        self.headers = headers


def unavailable(text: str, request_id: RequestId | None = None) -> HttpRefusal:
    return HttpRefusal(
        503, text, code=INTERNAL_ERROR, request_id=request_id, headers=[(b"retry-after", b"1")]
    )


class Disconnected(Exception):
    """The client left before its request was whole."""


class HttpExchange:
    def __init__(self, scope: Event, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._refusal_status = 400
        self.method: str = scope["method"]
        self.path: str = scope["path"].rstrip("/")
        self.query: bytes = scope["query_string"]
        self.headers = _fold(scope["headers"])
        self.reply_headers: dict[bytes, bytes] = {}

    @property
    def accepts_events(self) -> bool:
        accepted = self.headers.get("accept", "*/*").lower()
        return "text/event-stream" in accepted or "*/*" in accepted or "text/*" in accepted

    async def read(self, limit: int) -> Received:
        """Read and parse the body, in bounded memory."""
        if not self.headers.get("content-type", "").lower().startswith("application/json"):
            raise HttpRefusal(415, "the Content-Type must be application/json")
        announced = int(self.headers.get("content-length", 0))
        piece, more = await self._read_piece() if announced <= limit else (b"", True)
        if not more and len(piece) <= limit:
            return parse(piece)
        frame = FrameBuffer(limit, announced)
        frame.add(piece)
        with anyio.CancelScope() as reading:
            while more:
                if frame.overflowed and reading.deadline == math.inf:
                    reading.deadline = anyio.current_time() + _DISCARD_SECONDS
                await in_flight().wait_for_room(frame, "client")
                piece, more = await self._read_piece()
                frame.add(piece)
        self._refusal_status = 413 if frame.overflowed else 503 if frame.is_dropped else 400
        return await parse_in_thread(frame, frame.take) or parse(b"")

    def refusal_of(self, failure: Failure) -> HttpRefusal:
        """The reply to a body that `read` could not use."""
        return HttpRefusal(
            self._refusal_status,
            f"the message was refused because {failure.reason}",
            code=failure.code,
            request_id=failure.id if failure.is_request else None,
        )

    async def wait_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    def start(self, status: int, *headers: Header) -> Awaitable[None]:
        every = [*headers, *self.reply_headers.items()]
        return self._send({"type": "http.response.start", "status": status, "headers": every})

    def write(self, body: bytes, *, more: bool) -> Awaitable[None]:
        """Write part of the body, waiting while the socket is full."""
        return self._send({"type": "http.response.body", "body": body, "more_body": more})

    async def reply(self, status: int, body: bytes = b"", *headers: Header) -> None:
        await self.start(status, content_length(len(body)), *headers)
        await self.write(body, more=False)

    async def _read_piece(self) -> tuple[bytes, bool]:
        event = await self._receive()
        if event["type"] == "http.disconnect":
            raise Disconnected
        return event["body"], event["more_body"]


def content_length(size: int) -> Header:
    return b"content-length", b"%d" % size


def _fold(lines: Iterable[Header]) -> dict[str, str]:
    """Join repeated headers, so that no check can pass on one copy while a router read the other."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in lines:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers
