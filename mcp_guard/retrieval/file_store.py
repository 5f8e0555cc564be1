"""The default store: temporary files that have no name, so the system frees them however we end.

Records are appended to a segment, which is one file, and space is freed a segment at a time. A
segment takes records until it has a 16th of the store's size, and for a 16th of the time to live.
So some 50 descriptors serve any number of records, and expired bytes stay at most that much longer.

Filling the page cache can take longer than clipping. So once the disk has promised the space for
a large record, it is written while the answer goes out, and read from memory until then.
"""

import threading
import time
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from mcp_guard import system
from mcp_guard.policy.original import Original
from mcp_guard.retrieval.layout import pack
from mcp_guard.retrieval.warn import Warnings

_SEGMENTS = 16
_BACKGROUND_BYTES = 1 << 19


class _Entry(NamedTuple):
    start: int
    size: int
    expires: float


class _Segment:
    def __init__(self) -> None:
        import tempfile

        self.file = tempfile.TemporaryFile(buffering=0, prefix="mcp-guard-")  # noqa: SIM115 - see _drop
        self.entries: dict[str, _Entry] = {}
        self.size = 0
        self.opened = self.expires = time.monotonic()
        self._writer: threading.Thread | None = None
        self._unwritten: tuple[str, list[bytes]] | None = None

    def append(self, key: str, pieces: list[bytes], expires: float) -> None:
        size = sum(map(len, pieces))
        try:
            if size < _BACKGROUND_BYTES or not self._start_writer(key, pieces, size):
                self._write(self.size, pieces)
        except OSError:
            self.file.truncate(self.size)
            raise
        self.entries[key] = _Entry(self.size, size, expires)
        self.size += size
        self.expires = expires

    def read(self, key: str, start: int, end: int) -> bytes:
        entry, unwritten = self.entries[key], self._unwritten
        if unwritten is not None and unwritten[0] == key:
            offsets = accumulate(map(len, unwritten[1]), initial=0)
            pieces = zip(unwritten[1], offsets, strict=False)
            return b"".join(piece[max(0, start - at) : max(0, end - at)] for piece, at in pieces)
        self.settle()
        self.file.seek(entry.start + start)
        return self.file.read(max(0, min(end, entry.size) - start))

    def settle(self) -> None:
        """Wait for a write that is under way. Call this before any use of the file."""
        if self._writer is not None:
            self._writer.join()
            if self._unwritten is not None:
                self.entries.pop(self._unwritten[0], None)
            self._writer = self._unwritten = None

    def _start_writer(self, key: str, pieces: list[bytes], size: int) -> bool:
        if not system.reserve_space(self.file.fileno(), self.size, size):
            return False
        self._unwritten = key, pieces
        self._writer = threading.Thread(target=self._write_reserved, args=(self.size, pieces))
        try:
            self._writer.start()
        except RuntimeError:  # the system has no thread to give
            self._writer = self._unwritten = None
        return self._writer is not None

    def _write(self, start: int, pieces: list[bytes]) -> None:
        self.file.seek(start)
        for piece in pieces:
            rest = memoryview(piece)
            while rest:
                rest = rest[self.file.write(rest) :]

    def _write_reserved(self, start: int, pieces: list[bytes]) -> None:
        with suppress(OSError):  # the space was ours, so the disk itself is failing
            self._write(start, pieces)
            self._unwritten = None


class FileStore:
    remote = False

    def __init__(self, max_bytes: int, ttl_seconds: float) -> None:
        self._max_bytes = max_bytes
        self._ttl_seconds = ttl_seconds
        self._segments: list[_Segment] = []
        """Oldest first."""
        self._lock = threading.Lock()
        self._sweeper: threading.Timer | None = None
        self._warnings = Warnings()

    def put(self, key: str, original: Original) -> bool:
        pieces = pack(original)
        size = sum(map(len, pieces))
        if size > self._max_bytes:
            self._warnings.too_large(self._max_bytes)
            return False
        with self._lock:
            for segment in self._segments:
                segment.settle()
                segment.entries.pop(key, None)
            self._drop_empty()
            while sum(segment.size for segment in self._segments) + size > self._max_bytes:
                self._drop(self._segments[0])
            try:
                self._segment_for(size).append(key, pieces, time.monotonic() + self._ttl_seconds)
            except OSError as error:
                self._drop_empty()
                self._warnings.not_kept(f"the temporary folder cannot be written ({error.strerror})")
                return False
            self._plan_sweep()
        return True

    def fetch(self, key: str, start: int, end: int) -> bytes:
        with self._lock:
            for segment in self._segments:
                entry = segment.entries.get(key)
                if entry and entry.expires > time.monotonic():
                    return segment.read(key, start, end)
        return b""

    def forget(self, scope: str) -> None:
        with self._lock:
            for segment in self._segments:
                segment.entries = {
                    key: entry for key, entry in segment.entries.items() if not key.startswith(scope)
                }
            self._drop_empty()

    def close(self) -> None:
        with self._lock:
            if self._sweeper:
                self._sweeper.cancel()
                self._sweeper = None  # a call that is still running may yet put
            while self._segments:
                self._drop(self._segments[0])

    def _segment_for(self, size: int) -> _Segment:
        if (
            not self._segments
            or self._segments[-1].size + size > self._max_bytes / _SEGMENTS
            or time.monotonic() - self._segments[-1].opened > self._ttl_seconds / _SEGMENTS
        ):
            self._segments.append(_Segment())
        return self._segments[-1]

    def _drop(self, segment: _Segment) -> None:
        self._segments.remove(segment)
        segment.settle()
        with suppress(OSError):  # a late write error, about data that is no longer wanted
            segment.file.close()

    def _drop_empty(self) -> None:
        for segment in [segment for segment in self._segments if not segment.entries]:
            self._drop(segment)

    def _plan_sweep(self) -> None:
        if self._segments and self._sweeper is None:
            delay = min(self._segments[0].expires - time.monotonic(), threading.TIMEOUT_MAX / 2)
            sweeper = threading.Timer(delay, self._sweep)
            sweeper.daemon = True
            with suppress(RuntimeError):  # the system has no thread to give: the next put tries again
                sweeper.start()
                self._sweeper = sweeper

    def _sweep(self) -> None:
        with self._lock:
            while self._segments and self._segments[0].expires <= time.monotonic():
                self._drop(self._segments[0])
            self._sweeper = None
            self._plan_sweep()
