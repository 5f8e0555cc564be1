"""Pipes, sockets and the standard streams."""

import os
import select
import stat
import sys
from contextlib import suppress

_PIPE_BYTES = 1 << 20


def can_poll(fd: int) -> bool:
    """Whether the event loop can watch this. A terminal's flags are shared with the user's shell."""
    mode = os.fstat(fd).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def set_blocking(fd: int, blocking: bool) -> None:
    if sys.platform != "win32":
        os.set_blocking(fd, blocking)


def widen_pipe(fd: int) -> None:
    """Fewer wake-ups for large messages. Each user has a quota, so only pipes that need it ask."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def wait_for_hang_up(fd: int, *, reading: bool = False) -> bool:
    """Block until the other end of a pipe or socket is closed, where that can be told."""
    if sys.platform == "linux":
        poller = select.poll()
        poller.register(fd, select.POLLRDHUP if reading else 0)
        return any(events != select.POLLNVAL for _, events in poller.poll())
    return False


def would_block(fd: int) -> bool:
    """Whether a short write would wait for a reader."""
    return sys.platform != "win32" and not select.select([], [fd], [], 0)[1]
