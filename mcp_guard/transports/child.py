"""An upstream that is a child process. When its connection ends, so does its whole process tree."""

import asyncio
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

import anyio

from mcp_guard.config.targets import Command
from mcp_guard.system import processes
from mcp_guard.transports.endpoint import SHUTDOWN, Closed, Endpoint
from mcp_guard.transports.pipe import PipeEndpoint
from mcp_guard.transports.streams import stream_endpoint
from mcp_guard.transports.waiting import when_done

_POLL_SECONDS = 0.01


@asynccontextmanager
async def open_child(
    command: Command,
    limit: int,
    stderr: IO[bytes] | None = None,
    started: "subprocess.Popen[bytes] | None" = None,
) -> AsyncIterator[Endpoint]:
    """`started` is the command's process, if it is running already."""
    if sys.platform == "win32":
        async with _open_on_windows(command, limit, stderr) as endpoint:
            yield endpoint
        return
    try:
        child = _Child(started or processes.spawn(command, stderr), limit)
    except (OSError, ValueError) as error:
        raise _cannot_start(command, error) from None
    try:
        yield child.pipe
    finally:
        with anyio.CancelScope(shield=True):
            await child.stop()


class _Child:
    def __init__(self, process: "subprocess.Popen[bytes]", limit: int) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._process = process
        self._stdin, self._stdout = process.stdin, process.stdout
        self._exited = anyio.Event()
        self.pipe = PipeEndpoint(
            self._stdout.fileno(),
            self._stdin.fileno(),
            limit,
            on_eof=self._on_pipe_end,
            on_broken=self._on_pipe_end,
        )
        when_done(lambda: process.wait() is not None, self._on_exit)

    def _on_pipe_end(self) -> None:
        # The exit status, which says more, nearly always follows at once.
        closed = Closed("the server closed its stdin or stdout")
        asyncio.get_running_loop().call_later(SHUTDOWN.grace / 2, self.pipe.inbox.close, closed)

    def _on_exit(self) -> None:
        self.pipe.read_what_is_left()
        self.pipe.inbox.close(_exited(self._process.returncode))
        self._exited.set()

    async def stop(self) -> None:
        groups = processes.process_groups(self._process.pid)
        self.pipe.inbox.close(Closed("the server was stopped"))  # what it still writes is read and dropped
        with anyio.move_on_after(SHUTDOWN.grace / 4):
            if not self._exited.is_set():
                await self.pipe.flush(SHUTDOWN.grace)
        self.pipe.stop_writing()
        self._stdin.close()
        with anyio.move_on_after(SHUTDOWN.grace):
            await self._exited.wait()
        groups = processes.signal_groups(groups, "SIGTERM")
        with anyio.move_on_after(SHUTDOWN.grace):
            while groups := processes.signal_groups(groups, None):  # noqa: ASYNC110 - no event tells this
                await anyio.sleep(_POLL_SECONDS)
        processes.signal_groups(groups, "SIGKILL")
        self.pipe.detach()
        self._stdout.close()


@asynccontextmanager
async def _open_on_windows(command: Command, limit: int, stderr: IO[bytes] | None) -> AsyncIterator[Endpoint]:
    """The SDK's helpers find `npx.cmd`, and put the tree in a job object that ends with the guard."""
    from mcp.os.win32 import utilities

    program = utilities.get_windows_executable_command(command.argv[0])
    try:
        process = await utilities.create_windows_process(
            program,
            list(command.argv[1:]),
            dict(command.env),
            stderr or sys.stderr,  # type: ignore[arg-type]  # only its descriptor is used
            command.cwd,
        )
    except (OSError, ValueError) as error:
        raise _cannot_start(command, error) from None
    stdin, stdout = process.stdin, process.stdout
    assert stdin is not None and stdout is not None
    gone = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

    async def read() -> bytes:
        try:
            return await stdout.receive()
        except gone:
            raise _exited(await process.wait()) from None

    async def write(data: bytes) -> None:
        try:
            await stdin.send(data)
        except gone:
            raise _exited(await process.wait()) from None

    try:
        async with stream_endpoint(read, write, limit) as endpoint:
            yield endpoint
    finally:
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(SHUTDOWN.grace):
                await stdin.aclose()
                await process.wait()
            await utilities.terminate_windows_process_tree(process)


def _cannot_start(command: Command, error: OSError | ValueError) -> Closed:
    if isinstance(error, OSError) and command.cwd is not None and error.filename == command.cwd:
        cause = f"its folder {command.cwd!r}: {error.strerror}"
    elif isinstance(error, FileNotFoundError):
        cause = "no such program" if "/" in command.argv[0] else "no such program on PATH"
        if " " in command.argv[0]:
            cause += ". If it holds arguments, put them in `args`, or leave out the quotes"
    else:
        cause = error.strerror or str(error) if isinstance(error, OSError) else str(error)
    return Closed(f"could not start {command.argv[0]!r}: {cause}")


def _exited(status: int) -> Closed:
    if status >= 0:
        return Closed(f"the server exited with status {status}")
    return Closed(f"the server was killed by signal {-status} ({signal.strsignal(-status)})")
