"""Pipes, sockets and the standard streams."""

import os
import select
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO

WIDE_PIPE_BYTES = 1 << 20

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_STDERR_PATIENCE_SECONDS = 0.1
_writing_stderr = threading.Lock()


def can_poll(fd: int) -> bool:
    """Whether the event loop can watch this. Not a terminal, whose flags are shared with the user's shell."""
    mode = os.fstat(fd).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def set_blocking(fd: int, blocking: bool) -> None:
    if sys.platform != "win32":
        os.set_blocking(fd, blocking)


def widen_pipe(fd: int) -> None:
    """Let a pipe hold more, for fewer wake-ups. Each user has a quota, so only pipes that need it ask."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, WIDE_PIPE_BYTES)


@contextmanager
def standard_streams() -> Iterator[tuple[FileIO, FileIO]]:
    """Give stdin and stdout as unbuffered files, which may be closed, or made non-blocking, meanwhile."""
    stdin = FileIO(os.dup(_STDIN))
    if sys.platform == "win32":
        # While a thread waits in a read, Windows holds up any other use of that pipe, and a DLL that
        # is being loaded may look at stdin.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), _STDIN)
    try:
        yield stdin, FileIO(os.dup(_STDOUT), "w")
    finally:
        set_blocking(_STDIN, True)
        set_blocking(_STDOUT, True)


def has_hung_up(fd: int) -> bool:
    """Whether the writer of a pipe or socket has closed its end, though there may be data left to read."""
    if sys.platform == "win32":
        from mcp_guard.system import windows

        return windows.is_closing(fd)
    # POLLHUP is POSIX, and macOS reports it only beside POLLIN. For half a socket, Linux has its own flag.
    hung_up = select.POLLHUP | getattr(select, "POLLRDHUP", 0)
    poller = select.poll()
    poller.register(fd, select.POLLIN | hung_up)
    return any(events & hung_up for _, events in poller.poll(0))


def wait_for_closed_stdout() -> bool:
    """Block until stdout has lost its reader. Returns False at once where only a write can tell."""
    if sys.platform == "linux":
        poller = select.poll()
        poller.register(_STDOUT, 0)
        return any(events != select.POLLNVAL for _, events in poller.poll())
    return False


def write_stderr(line: str) -> None:
    """Write a short line to stderr, or drop it if nobody reads there."""
    with suppress(OSError, ValueError):
        if sys.platform != "win32":
            if select.select([], [sys.stderr], [], 0)[1]:
                sys.stderr.write(line)
        elif sys.stderr.isatty():
            sys.stderr.write(line)
        elif _writing_stderr.acquire(blocking=False):
            # Windows cannot tell whether a write would wait, so a thread finds out.
            thread = threading.Thread(target=_write_and_release, args=(line,), daemon=True)
            thread.start()
            thread.join(_STDERR_PATIENCE_SECONDS)


def _write_and_release(line: str) -> None:
    with suppress(OSError):
        os.write(_STDERR, line.encode(errors="backslashreplace"))
    _writing_stderr.release()
