"""One nameless file of the default store, to which records are appended.

Filling the page cache can take longer than clipping. So once the disk has promised the space for
a large record, it is written while the answer goes out, and read from memory until then.
The store's lock is held for every method. Only the background writes run without it.
"""

import threading
import time
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from mcp_guard import system

_BACKGROUND_BYTES = 1 << 19
_WRITE_BYTES = 1 << 19
"""Short writes let a read, or the next record's reservation, take its turn at the file."""


class Entry(NamedTuple):
    start: int
    size: int
    expires: float


class Segment:
    def __init__(self) -> None:
        import tempfile

        self.entries: dict[str, Entry] = {}
        self.size = 0
        self.opened = self.expires = time.monotonic()
        self._file = tempfile.TemporaryFile(buffering=0, prefix="mcp-guard-")  # noqa: SIM115 - see close
        self._writer: threading.Thread | None = None
        self._unwritten: dict[Entry, list[bytes]] = {}

    @property
    def unwritten_bytes(self) -> int:
        return sum(entry.size for entry in list(self._unwritten))

    def append(self, key: str, pieces: list[bytes], expires: float) -> None:
        entry = Entry(self.size, sum(map(len, pieces)), expires)
        try:
            if entry.size < _BACKGROUND_BYTES or not self._start_writer(entry, pieces):
                self._write(entry, pieces)
        except OSError:
            self._file.truncate(self.size)
            raise
        self.entries[key] = entry
        self.size += entry.size
        self.expires = expires

    def read(self, key: str, start: int, end: int) -> bytes:
        entry = self.entries[key]
        if (pieces := self._unwritten.get(entry)) is not None:
            placed = zip(pieces, accumulate(map(len, pieces), initial=0), strict=False)
            return b"".join(piece[max(0, start - at) : max(0, end - at)] for piece, at in placed)
        self._file.seek(entry.start + start)
        return self._file.read(max(0, min(end, entry.size) - start))

    def settle(self) -> None:
        """Wait for the background writes, and forget each record that could not be written."""
        if self._writer is not None:
            self._writer.join()
            self.entries = {key: entry for key, entry in self.entries.items() if entry not in self._unwritten}
            self._writer, self._unwritten = None, {}

    def close(self) -> None:
        self._unwritten = {}
        self.settle()
        with suppress(OSError):  # a late write error, about data that is no longer wanted
            self._file.close()

    def _start_writer(self, entry: Entry, pieces: list[bytes]) -> bool:
        if not system.reserve_space(self._file.fileno(), entry.start, entry.size):
            return False
        self._unwritten[entry] = pieces
        writer = threading.Thread(target=self._write_in_turn, args=(self._writer, entry))
        try:
            writer.start()
        except RuntimeError:  # the system has no thread to give
            del self._unwritten[entry]
            return False
        self._writer = writer
        return True

    def _write_in_turn(self, previous: threading.Thread | None, entry: Entry) -> None:
        if previous is not None:
            previous.join()
        with suppress(OSError, KeyError):  # the disk itself is failing, or the segment is being closed
            self._write(entry, self._unwritten[entry])
            del self._unwritten[entry]

    def _write(self, entry: Entry, pieces: list[bytes]) -> None:
        offset = entry.start
        for piece in pieces:
            rest = memoryview(piece)
            while rest:
                written = system.write_at(self._file.fileno(), rest[:_WRITE_BYTES], offset)
                rest, offset = rest[written:], offset + written
