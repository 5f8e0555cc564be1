"""Start a process, end it with all that it started, and bound what this one uses."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import subprocess

    from mcp_guard.config.targets import Command

_PR_SET_PDEATHSIG = 1
_M_ARENA_MAX = -8

if sys.platform == "win32":
    from mcp_guard.system import windows

    STOP_SIGNALS: tuple[signal.Signals, ...] = ()  # its event loop has no signal handlers; Ctrl-C still works
else:
    STOP_SIGNALS: tuple[signal.Signals, ...] = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def spawn(command: "Command", stderr: IO[bytes] | None = None) -> "subprocess.Popen[bytes]":
    """Start a server at the head of its own process group, or job. Call this on the main thread."""
    import subprocess

    line: str | tuple[str, ...]
    options: dict[str, Any]
    if sys.platform == "win32":
        from mcp_guard.system.command_lines import command_line

        line, options = command_line(command), {"creationflags": windows.START_SUSPENDED}
    else:
        line, options = command.argv, {"start_new_session": True, "preexec_fn": _tie_to_parent(os.getpid())}
    process: subprocess.Popen[Any] = subprocess.Popen(
        line,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        bufsize=0,
        env=command.env,
        cwd=command.cwd,
        **options,
    )
    if sys.platform == "win32":
        windows.resume_in_job(process.pid)
    return process


class ProcessTree:
    """A process from `spawn` and its descendants. Make it while they live, or some cannot be found."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._groups = _process_groups(process.pid)

    def terminate(self) -> None:
        """Ask each process to end. Windows has no way to ask."""
        self._signal(signal.SIGTERM)

    def is_alive(self) -> bool:
        """Whether a process that was asked to end is still there."""
        self._signal(0)
        return bool(self._groups)

    def kill(self) -> None:
        if sys.platform == "win32":
            windows.end_job(self._process.pid)
            self._process.kill()
        else:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        """Signal each group, and forget those that are gone, since their ids may be used again."""
        groups, self._groups = self._groups, set()
        if sys.platform != "win32":
            for group in groups:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)
                    self._groups.add(group)


def _process_groups(leader: int) -> set[int]:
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


def die_with_parent(parent_pid: int) -> None:
    """Make this process end when its parent does, even by SIGKILL. Linux only."""
    if (tie := _tie_to_parent(parent_pid)) is not None:
        tie()


def _tie_to_parent(parent_pid: int) -> Callable[[], None] | None:
    """What a child calls so as not to outlive the thread that started it."""
    if sys.platform == "linux":
        import ctypes

        prctl = ctypes.CDLL(None).prctl  # looked up here, as that is not safe after a fork

        def tie() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != parent_pid:
                os._exit(1)

        return tie
    return None


def limit_resources(memory_bytes: int, cpu_seconds: int) -> None:
    """Limit what this process may use."""
    if sys.platform == "win32":
        windows.limit_this_process(memory_bytes, cpu_seconds)
    else:
        import resource

        limits = {resource.RLIMIT_AS: memory_bytes, resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_CORE: 0}
        for limit, value in limits.items():
            with suppress(ValueError, OSError):  # already lower, or not one that macOS has
                resource.setrlimit(limit, (value, value))


def share_one_heap() -> None:
    """Keep all threads on the heap that `trim_heap` can trim to its end.

    Under the GIL more gain nothing, and each would claim 64 MiB of a limited address space.
    """
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Give freed memory back to the system. glibc keeps some 30 to 60 MB for each thread that was busy."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux":
        import ctypes

        if function := getattr(ctypes.CDLL(None), name, None):  # musl may lack it
            function(*arguments)
