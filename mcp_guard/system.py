"""Everything that differs between operating systems. No other module makes a POSIX-only call.

This is imported before a server is started, so it imports as little as it can.
"""

import errno
import os
import select
import signal
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from mcp_guard.config.targets import Command

if TYPE_CHECKING:
    import subprocess

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_REUSED_BYTES = 32 << 20
_PIPE_BYTES = 1 << 20

if sys.platform == "win32":
    STOP_SIGNALS: tuple[signal.Signals, ...] = ()  # its event loop has no signal handlers; Ctrl-C still works
else:
    STOP_SIGNALS: tuple[signal.Signals, ...] = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def spawn(command: Command, stderr: IO[bytes] | None = None) -> "subprocess.Popen[bytes]":
    """Start a server at the head of its own process group. Call this on the main thread."""
    import subprocess

    return subprocess.Popen(
        command.argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        bufsize=0,
        env=command.env,
        cwd=command.cwd,
        start_new_session=True,
        preexec_fn=_death_pact(os.getpid()),
    )


def die_with_parent(parent_pid: int) -> None:
    if (pact := _death_pact(parent_pid)) is not None:
        pact()


def _death_pact(parent_pid: int) -> Callable[[], None] | None:
    """What a child calls so as not to outlive its parent's thread, even after SIGKILL. Linux only."""
    if sys.platform == "linux":
        import ctypes

        prctl = ctypes.CDLL(None).prctl  # looked up here, as that is not safe after a fork

        def pact() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != parent_pid:
                os._exit(1)

        return pact
    return None


def limit_resources(memory_bytes: int, cpu_seconds: int) -> None:
    if sys.platform != "win32":
        import resource

        limits = {resource.RLIMIT_AS: memory_bytes, resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_CORE: 0}
        for limit, value in limits.items():
            with suppress(ValueError, OSError):  # already lower, or not one that macOS has
                resource.setrlimit(limit, (value, value))


def process_groups(leader: int) -> set[int]:
    """The leader's group and, on Linux, the groups that its descendants have made for themselves."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        if name.isdigit():
            with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as status:
                _, parent, group = status.read().rpartition(b")")[2].split()[:3]
                children.setdefault(int(parent), []).append((int(name), int(group)))
    groups, unvisited = {leader}, [leader]
    while unvisited:
        for pid, group_id in children.pop(unvisited.pop(), ()):
            groups.add(group_id)
            unvisited.append(pid)
    return groups


def signal_groups(groups: set[int], name: str | None) -> set[int]:
    """Send a signal by name, or None for none, and return the groups that are still there."""
    alive: set[int] = set()
    if sys.platform != "win32":
        for group in groups:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.Signals[name] if name else 0)
                alive.add(group)
    return alive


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


def reuse_large_buffers() -> None:
    """glibc gives each large buffer back at once, and faulting in the next costs more than parsing it."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # not glibc
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES // 2)
            mallopt(_M_TRIM_THRESHOLD, _REUSED_BYTES)
            mallopt(_M_ARENA_MAX, 1)  # or each thread would hold back as much again


def reserve_space(fd: int, start: int, size: int) -> bool:
    """Make sure that a write will find room, or raise OSError. False where that cannot be done."""
    if sys.platform == "linux":
        try:
            os.posix_fallocate(fd, start, size)
        except OSError as error:
            if error.errno in (errno.EOPNOTSUPP, errno.EINVAL):
                return False
            raise
        return True
    return False


def write_at(fd: int, data: memoryview, offset: int) -> int:
    """Safe beside other threads' use of the file wherever `reserve_space` works."""
    if sys.platform == "win32":
        os.lseek(fd, offset, os.SEEK_SET)
        return os.write(fd, data)
    return os.pwrite(fd, data, offset)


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
