"""Server-sent events, from bytes to messages.

Lines end at CR, LF or CRLF and nowhere else. An event's data goes to a FrameBuffer as it arrives,
so time is linear and memory has a ceiling, however the stream is cut into chunks.
"""

import codecs
from collections.abc import Awaitable, Callable
from functools import partial

from mcp_guard.transports.budget import in_flight, parse_in_thread
from mcp_guard.wire.framing import FrameBuffer
from mcp_guard.wire.message import Received

EVENT_STREAM = "text/event-stream"

_FIELD_BYTES = 8192
"""How much is kept of anything but a message."""


class EventReader:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.last_id = b""
        """The id of the last whole event: where a broken stream resumes."""
        self.retry_seconds: float | None = None
        self.endpoint: str | None = None
        """Where to post, as the older transport's first event tells."""
        self.restart()

    def restart(self) -> None:
        """Drop any half-read event, to read on from a new response."""
        self.frame = FrameBuffer(self._limit)
        self._line = self._type = self._data_start = b""
        self._id = self.last_id
        self._in_data = self._after_cr = False

    def feed(self, chunk: bytes) -> list[Received]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        found = []
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            self._add(chunk[start:end])
            if self._in_data or self._line:
                self._end_line()
            elif (received := self._end_event()) is not None:
                found.append(received)
            start = end + 1
        self._add(chunk[start:])
        return found

    async def read(self, chunk: bytes, deliver: Callable[[Received], Awaitable[None]]) -> None:
        """Deliver the messages that a chunk completes, and wait until the next may be read."""
        may_end = b"\n" in chunk or b"\r" in chunk
        found = await parse_in_thread(self.frame, partial(self.feed, chunk)) if may_end else self.feed(chunk)
        found.reverse()
        while found:
            await deliver(found.pop())  # in no variable, which would keep it during the wait
        await in_flight().wait_for_room(self.frame, "server")

    def _add(self, piece: bytes) -> None:
        if not self._in_data:
            line = (self._line + piece).removeprefix(codecs.BOM_UTF8)
            if not line.startswith(b"data:") or line == b"data:":  # a space may be yet to come
                self._line = line[:_FIELD_BYTES]
                return
            self._line, self._in_data = b"", True
            piece = line[6 if line.startswith(b"data: ") else 5 :]
            if self.frame.size:
                self.frame.add(b"\n")
        if len(self._data_start) < _FIELD_BYTES:
            self._data_start += piece[:_FIELD_BYTES]
        self.frame.add(piece)

    def _end_line(self) -> None:
        name, _, value = self._line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"event":
            self._type = value
        elif name == b"id" and b"\0" not in value:
            self._id = value
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = float(value) / 1000
        self._line, self._in_data = b"", False

    def _end_event(self) -> Received | None:
        received = self.frame.take()
        kind, text = self._type, self._data_start
        self.last_id, self._type, self._data_start = self._id, b"", b""
        if kind == b"endpoint":
            self.endpoint = text.decode(errors="replace").strip()
        return received if kind in (b"", b"message") else None
