"""The default store: temporary files that have no name, so the system frees them however we end.

Records are appended to a segment, which is one file, and space is freed a segment at a time. A
segment takes records until it has a 16th of the store's size, and for a 16th of the time to live.
So some 50 descriptors serve any number of records, and expired bytes stay at most that much longer.
"""

import threading
import time
from contextlib import suppress

from mcp_guard.clipping.views import Original
from mcp_guard.retrieval.stores.layout import pack
from mcp_guard.retrieval.stores.segment import Segment
from mcp_guard.retrieval.stores.warn import Warnings

_SEGMENTS = 16
_MOST_UNWRITTEN_BYTES = 64 << 20


class FileStore:
    remote = False

    def __init__(self, max_bytes: int, ttl_seconds: float) -> None:
        self._max_bytes = max_bytes
        self._ttl_seconds = ttl_seconds
        self._segments: list[Segment] = []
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
            backlog = size + sum(segment.unwritten_bytes for segment in self._segments)
            for segment in self._segments:
                if backlog > _MOST_UNWRITTEN_BYTES:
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

    def _segment_for(self, size: int) -> Segment:
        if (
            not self._segments
            or self._segments[-1].size + size > self._max_bytes / _SEGMENTS
            or time.monotonic() - self._segments[-1].opened > self._ttl_seconds / _SEGMENTS
        ):
            self._segments.append(Segment())
        return self._segments[-1]

    def _drop(self, segment: Segment) -> None:
        self._segments.remove(segment)
        segment.close()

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
