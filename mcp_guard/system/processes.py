"""Start a process, limit it, and end it with all that it started."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    import subprocess

    from mcp_guard.config.targets import Command

_PR_SET_PDEATHSIG = 1

if sys.platform == "win32":
    STOP_SIGNALS: tuple[signal.Signals, ...] = ()  # its event loop has no signal handlers; Ctrl-C still works
else:
    STOP_SIGNALS: tuple[signal.Signals, ...] = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def spawn(command: "Command", stderr: IO[bytes] | None = None) -> "subprocess.Popen[bytes]":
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
