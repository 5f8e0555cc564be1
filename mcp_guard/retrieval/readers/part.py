"""UTF-8 text that lies in a store. It is read in pieces, so that no step holds much memory, or the GIL."""

from collections.abc import Callable, Iterator

from mcp_guard.retrieval import GONE, RetrievalError
from mcp_guard.wire.text import utf8_ceiling, utf8_floor

Fetch = Callable[[int, int], bytes]
"""The bytes of one record, from a start up to an end."""

PIECE_BYTES = 1 << 18
_NEARBY_BYTES = 1 << 14
"""Fetched on each side of a read, as the next is often close by, and a fetch may cross the network."""

_LONGEST_CHARACTER = 4


def exactly(fetch: Fetch, start: int, end: int) -> bytes:
    data = fetch(start, end) if start < end else b""
    if len(data) < end - start:
        raise RetrievalError(GONE)
    return data


class Part:
    """Offsets count from the part's own start, and are clamped to it."""

    def __init__(self, fetch: Fetch, start: int, size: int) -> None:
        self.size = size
        self._fetch = fetch
        self._start = start
        self._held = b""
        self._held_from = 0

    @classmethod
    def of(cls, text: bytes) -> "Part":
        return cls(lambda start, end: text[start:end], 0, len(text))

    def up_to(self, end: int) -> "Part":
        return self if end >= self.size else Part(self._fetch, self._start, end)

    def read(self, start: int, end: int) -> bytes:
        start, end = self._hold(start, end)
        return self._held[start:end]

    def pieces(self, start: int = 0) -> Iterator[bytes]:
        return (self.read(at, at + PIECE_BYTES) for at in range(start, self.size, PIECE_BYTES))

    def floor(self, offset: int) -> int:
        """The nearest boundary between characters at or before `offset`."""
        offset = min(offset, self.size)
        start = max(0, offset - _LONGEST_CHARACTER)
        return start + utf8_floor(self.read(start, offset + 1), offset - start)

    def ceiling(self, offset: int) -> int:
        offset = max(0, min(offset, self.size))
        return offset + utf8_ceiling(self.read(offset, offset + _LONGEST_CHARACTER), 0)

    def newlines(self, start: int, end: int) -> int:
        count = 0
        for at in range(start, end, PIECE_BYTES):
            bounds = self._hold(at, min(at + PIECE_BYTES, end))
            count += self._held.count(b"\n", *bounds)
        return count

    def line_start(self, offset: int) -> int:
        """Just past the last newline before `offset`."""
        reach = 1
        while offset > 0:
            _, end = self._hold(offset - reach, offset)
            found = self._held.rfind(b"\n", 0, end)
            if found >= 0:
                return self._held_from + found + 1
            offset, reach = self._held_from, PIECE_BYTES
        return 0

    def line_end(self, offset: int) -> int:
        """The first newline from `offset` on, or the end."""
        reach = 1
        while offset < self.size:
            start, _ = self._hold(offset, offset + reach)
            found = self._held.find(b"\n", start)
            if found >= 0:
                return self._held_from + found
            offset, reach = self._held_from + len(self._held), PIECE_BYTES
        return self.size

    def _hold(self, start: int, end: int) -> tuple[int, int]:
        """Have a range in memory, and say where it lies in `_held`."""
        start, end = max(0, min(start, self.size)), max(0, min(end, self.size))
        if start < self._held_from or end > self._held_from + len(self._held):
            first, last = max(0, start - _NEARBY_BYTES), min(self.size, end + _NEARBY_BYTES)
            self._held, self._held_from = exactly(self._fetch, self._start + first, self._start + last), first
        return start - self._held_from, end - self._held_from
