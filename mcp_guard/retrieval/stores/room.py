"""What every store does about room: who gives way to a new record, when to sweep, and what to log.

The sessions that have stored something lately each have an equal share of the store. The oldest
records go first, but a session that is within its share is spared.
"""

import hashlib
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

log = logging.getLogger("mcp_guard")

IDLE_SECONDS = 3600
"""A session that has stored nothing for this long has no share."""
SLACK = 16
"""Room is made, and expired records are swept, a 16th at a time, as each takes a look at all records."""

_THIS_PROCESS = os.urandom(8)


class RecordInfo(NamedTuple):
    """What a store knows of a record without its key. Times are seconds since the epoch."""

    name: str
    size: int
    owner: bytes
    """Empty if it is no session's."""
    stored: float
    expires: float


def owner_of(scope: str) -> bytes:
    """Eight bytes that stand for a session."""
    return hashlib.sha256(scope.encode()).digest()[:8] if scope else _THIS_PROCESS


def choose_evicted(entries: Iterable[RecordInfo], new: RecordInfo, limit: int) -> list[RecordInfo] | None:
    """The records that must go so that `new` fits within `limit`, or None if it may not be kept."""
    oldest_first = sorted(entries, key=lambda entry: entry.stored)
    used: Counter[bytes] = Counter()
    active = set()
    for entry in (*oldest_first, new):
        used[entry.owner] += entry.size
        if entry.owner and entry.stored > new.stored - IDLE_SECONDS:
            active.add(entry.owner)
    excess = used.total() - limit
    if excess <= 0:
        return []
    evicted, spared, slack = [], [], limit // SLACK
    shares = {owner: (limit - slack * (owner == new.owner)) / len(active) for owner in active}
    for entry in oldest_first:
        if excess <= -slack:
            break
        if used[entry.owner] <= shares.get(entry.owner, 0):
            spared.append(entry)
            continue
        evicted.append(entry)
        used[entry.owner] -= entry.size
        excess -= entry.size
    if excess > 0 and new.size > limit / 4:
        return None
    for entry in spared:  # there are so many sessions that a share does not hold an ordinary result
        if excess <= 0:
            break
        evicted.append(entry)
        excess -= entry.size
    return evicted


class SweepTimer:
    """Calls `sweep` in a thread of its own, at the earliest of the times asked for."""

    def __init__(self, sweep: Callable[[], None]) -> None:
        self._sweep = sweep
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._due = 0.0

    def set(self, due: float) -> None:
        with self._lock:
            if self._timer is not None:
                if self._due <= due:
                    return
                self._timer.cancel()
            self._timer, self._due = None, due
            timer = threading.Timer(min(due - time.time(), threading.TIMEOUT_MAX / 2), self._fire)
            timer.daemon = True
            with suppress(RuntimeError):  # the system has no thread to give: the next put tries again
                timer.start()
                self._timer = timer

    def cancel(self) -> None:
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = None

    def _fire(self) -> None:
        self.cancel()
        self._sweep()


class Warnings:
    """Logs each warning once, as a store that fails does so on every call."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def give(self, warning: str) -> None:
        if warning not in self._given:
            self._given.add(warning)
            log.warning("%s; this warning is given once", warning)

    def not_kept(self, cause: str) -> None:
        self.give(f"a clipped result cannot be retrieved, as {cause}")

    def no_room(self, size: int, max_bytes: int) -> None:
        cause = "it is larger than" if size > max_bytes else "it needs other sessions' shares of"
        self.not_kept(f"{cause} store_max_bytes ({max_bytes})")
