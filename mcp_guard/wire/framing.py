"""Gather chunks into frames, under a ceiling.

No byte is scanned twice. A frame past the limit is dropped as it arrives, but for its two ends.
"""

import io

from mcp_guard.wire.message import Failure, Packet, Received
from mcp_guard.wire.parse import EDGE_BYTES, oversized, parse


class FrameBuffer:
    """One frame that arrives in pieces: a line, an HTTP body or an event's data."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = io.BytesIO()
        self._head = self._tail = b""
        self.size = 0

    @property
    def overflowed(self) -> bool:
        return self.size > self._limit

    def add(self, piece: bytes | memoryview) -> None:
        if self.size < EDGE_BYTES:
            self._head += piece[: EDGE_BYTES - self.size]
        self._tail = (self._tail + piece[-EDGE_BYTES:])[-EDGE_BYTES:]
        self.size += len(piece)
        if self.overflowed:
            self._buffer = io.BytesIO()
        else:
            self._buffer.write(piece)

    def take(self) -> Received | None:
        """End the frame and start the next. A blank frame gives None."""
        failure = oversized(self._head, self._tail, self._limit) if self.overflowed else None
        frame = self._buffer.getvalue()
        self._buffer, self._head, self._tail, self.size = io.BytesIO(), b"", b"", 0
        return failure or _parse_unless_blank(frame)


class LineReader:
    """The stdio framing: one message a line."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = FrameBuffer(limit)

    def feed(self, chunk: bytes) -> list[Received]:
        found = []
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            if self._partial.size or end - start > self._limit:
                self._partial.add(memoryview(chunk)[start:end])
                received = self._partial.take()
            else:
                received = _parse_unless_blank(chunk[start:end])
            if received is not None:
                found.append(received)
            start = end + 1
        if start < len(chunk):
            self._partial.add(memoryview(chunk)[start:])
        return found

    def finish(self) -> list[Received]:
        """The last line, if the stream ended without a line end.

        An answer that broke off with the stream is left out, as why the stream ended says more.
        """
        return [
            item
            for item in self.feed(b"\n")
            if not isinstance(item, Failure) or item.is_request or item.id is None
        ]


def one_line(packet: Packet) -> bytes:
    """A packet for a line-based transport. In valid JSON a line end can only be white space."""
    raw = packet.raw
    return raw.translate(None, b"\r\n") if b"\n" in raw or b"\r" in raw else raw


def _parse_unless_blank(frame: bytes) -> Received | None:
    return parse(frame) if frame and not frame.isspace() else None
