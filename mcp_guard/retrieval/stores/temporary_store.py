"""A store in one temporary file that has no name, so the system frees it however the process ends.

A record fills the gaps that others have left before it makes the file longer. So the file is never
longer than the store's limit, and one descriptor serves any number of records.
"""

import errno
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from mcp_guard.clipping.views import Original
from mcp_guard.retrieval.stores import pack
from mcp_guard.retrieval.stores.room import SLACK, RecordInfo, SweepTimer, Warnings, choose_evicted, owner_of


class _Extent(NamedTuple):
    start: int
    size: int


class TemporaryStore:
    remote = False

    def __init__(self, max_bytes: int, ttl_seconds: float) -> None:
        self._max_bytes = max_bytes
        self._ttl_seconds = ttl_seconds
        self._entries: dict[str, RecordInfo] = {}
        self._extents: dict[str, list[_Extent]] = {}
        self._gaps: list[_Extent] = []
        self._file: IO[bytes] | None = None
        self._end = self._used = 0
        self._lock = threading.Lock()
        self._timer = SweepTimer(self.sweep)
        self._warnings = Warnings()

    def put(self, key: str, original: Original, scope: str = "") -> bool:
        pieces, now = pack(original), time.time()
        new = RecordInfo(key, sum(map(len, pieces)), owner_of(scope), now, now + self._ttl_seconds)
        with self._lock:
            self._drop([self._entries[key]] if key in self._entries else [])
            try:
                if not self._make_room(new, self._max_bytes):
                    self._warnings.no_room(new.size, self._max_bytes)
                    return False
                try:
                    self._write(new, pieces)
                except OSError as error:
                    if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not self._make_room(new, self._end):
                        raise
                    self._write(new, pieces)
            except OSError as error:
                self._warnings.not_kept(f"the temporary folder cannot be written ({error.strerror})")
                return False
        self._timer.set(new.expires)
        return True

    def fetch(self, key: str, start: int, end: int) -> bytes:
        with self._lock:
            if self._file is None or key not in self._entries or self._entries[key].expires <= time.time():
                return b""
            pieces = []
            for extent in _within(self._extents[key], start, end):
                self._file.seek(extent.start)
                pieces.append(self._file.read(extent.size))
            return b"".join(pieces)

    def forget(self, scope: str) -> None:
        owner = owner_of(scope)
        with self._lock:
            self._drop([entry for entry in self._entries.values() if entry.owner == owner])

    def add_note(self, note: bytes) -> None:
        """No other guard can read this store."""

    def notes_if_changed(self, version: object) -> tuple[object, list[bytes]]:
        return version, []

    def sweep(self) -> None:
        now = time.time()
        with self._lock:
            self._drop([entry for entry in self._entries.values() if entry.expires <= now])
            if oldest := next(iter(self._entries.values()), None):
                self._timer.set(max(oldest.expires, now + self._ttl_seconds / SLACK))

    def close(self) -> None:
        self._timer.cancel()
        with self._lock:
            self._drop(list(self._entries.values()))

    def _make_room(self, new: RecordInfo, limit: int) -> bool:
        fits = self._used + new.size <= limit
        evicted = [] if fits else choose_evicted(self._entries.values(), new, limit)
        self._drop(evicted or [])
        return evicted is not None

    def _write(self, new: RecordInfo, pieces: list[bytes]) -> None:
        if self._file is None:
            import tempfile

            self._file = tempfile.TemporaryFile(buffering=0, prefix="mcp-guard-")  # noqa: SIM115 - see _trim
        free = [*self._gaps, _Extent(self._end, new.size)]
        written = 0
        try:
            for piece in pieces:
                rest = memoryview(piece)
                for extent in _within(free, written, written + len(piece)):
                    data, rest = rest[: extent.size], rest[extent.size :]
                    self._file.seek(extent.start)
                    while data:
                        data = data[self._file.write(data) :]
                written += len(piece)
        except OSError:
            self._trim()
            raise
        self._entries[new.name], self._extents[new.name] = new, list(_within(free, 0, new.size))
        self._gaps = list(_within(self._gaps, new.size, self._end))
        self._used += new.size
        self._end = max(self._end, self._used)

    def _drop(self, entries: list[RecordInfo]) -> None:
        if not entries:
            return
        freed = list(self._gaps)
        for entry in entries:
            self._used -= self._entries.pop(entry.name).size
            freed += self._extents.pop(entry.name)
        self._gaps = []
        for start, size in sorted(freed):
            if self._gaps and sum(self._gaps[-1]) == start:
                start, size = self._gaps[-1].start, self._gaps.pop().size + size
            self._gaps.append(_Extent(start, size))
        if sum(self._gaps[-1]) == self._end:
            self._end = self._gaps.pop().start
            self._trim()

    def _trim(self) -> None:
        """Give back the space past the last record."""
        file = self._file
        assert file is not None
        with suppress(OSError):  # about data that is no longer wanted
            if self._end:
                file.truncate(self._end)
            else:
                self._file = None
                file.close()


def _within(extents: Iterable[_Extent], start: int, end: int) -> Iterator[_Extent]:
    """Where a range of bytes lies, if the extents hold them one after another."""
    for extent in extents:
        first, last = max(start, 0), min(end, extent.size)
        if first < last:
            yield _Extent(extent.start + first, last - first)
        start, end = start - extent.size, end - extent.size
