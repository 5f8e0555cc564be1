"""The stdio transport: a client on this process's own stdin and stdout, and a server that is a child.

When a child's connection ends, so does its whole process tree.
"""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import IO

import anyio

from mcp_guard.config.targets import Command
from mcp_guard.system import descriptors
from mcp_guard.system.processes import ProcessTree, spawn
from mcp_guard.transports.endpoint import SHUTDOWN, Closed, Endpoint
from mcp_guard.transports.pipe import PipeEndpoint, open_pipe

_POLL_SECONDS = 0.01


@asynccontextmanager
async def open_stdio(limit: int, on_hang_up: Callable[[], None]) -> AsyncIterator[Endpoint]:
    """Give the client's endpoint, and call `on_hang_up` when no answer is worth waiting for any more.

    Leaving raises Closed if the client did not read all that was sent.
    """

    def on_eof() -> None:
        pipe.inbox.close(Closed("the client closed stdin"))

    async def leave_after_the_client() -> None:
        await pipe.wait_for_hang_up()
        await anyio.sleep(SHUTDOWN.relay)
        if not pipe.has_ended:  # a server that does not read has kept the relay from reading on
            on_hang_up()

    with descriptors.standard_streams() as (stdin, stdout):
        when_done(descriptors.wait_for_closed_stdout, on_hang_up)
        pipe: PipeEndpoint = open_pipe(stdin, stdout, limit, "client", on_eof=on_eof, on_broken=on_hang_up)
        watch = asyncio.create_task(leave_after_the_client())
        try:
            yield pipe
            if not await pipe.flush(SHUTDOWN.last_read):
                raise Closed("the client stopped reading, so its last answers are incomplete")
        finally:
            watch.cancel()
            pipe.close()


@asynccontextmanager
async def open_child(
    command: Command,
    limit: int,
    stderr: IO[bytes] | None = None,
    started: "subprocess.Popen[bytes] | None" = None,
) -> AsyncIterator[Endpoint]:
    """Start a server and give its endpoint. `started` is the command's process, if it is running already."""
    try:
        process = started or spawn(command, stderr)
    except (OSError, ValueError) as error:
        raise _cannot_start(command, error) from None
    try:
        child = _Child(process, limit)
    except (RuntimeError, MemoryError):
        with process:
            ProcessTree(process).kill()
        raise Closed(f"could not start {command.argv[0]!r}: the system gave no thread to watch it") from None
    try:
        yield child.pipe
    finally:
        with anyio.CancelScope(shield=True):
            await child.stop()


class _Child:
    """A server that dies shows two signs, in either order: it exits, and its pipes end.

    One is enough, after a short wait for the other. A child of its own may hold the pipes open, or it
    may have closed them and live on.
    """

    def __init__(self, process: "subprocess.Popen[bytes]", limit: int) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._process = process
        self._exited = anyio.Event()
        self.pipe = open_pipe(
            process.stdout, process.stdin, limit, "server", on_eof=self._on_eof, on_broken=self._end_soon
        )
        try:
            when_done(lambda: process.wait() is not None, self._on_exit)
        except BaseException:
            self.pipe.close()
            raise

    def _on_eof(self) -> None:
        if self._exited.is_set():
            self._end()
        else:
            self._end_soon()

    def _on_exit(self) -> None:
        self._exited.set()
        if self.pipe.read_what_is_left():
            self._end()
        else:
            self._end_soon()

    def _end_soon(self) -> None:
        asyncio.get_running_loop().call_later(SHUTDOWN.grace / 2, self._end)

    def _end(self) -> None:
        if self.pipe.is_parsing:  # its last answer is still to come
            self._end_soon()
        else:
            self.pipe.inbox.close(Closed(_cause_of_end(self._process.returncode)))

    async def stop(self) -> None:
        """Close the server's stdin, then ask its tree to end, then kill what is left."""
        tree = ProcessTree(self._process)
        self.pipe.inbox.close(Closed("the server was stopped"))  # what it still writes is read and dropped
        with anyio.move_on_after(SHUTDOWN.grace):
            if not self._exited.is_set():
                with anyio.move_on_after(SHUTDOWN.grace / 4):
                    await self.pipe.flush(SHUTDOWN.grace)
            self.pipe.stop_writing()
            await self._exited.wait()
        tree.terminate()
        with anyio.move_on_after(SHUTDOWN.grace):
            while tree.is_alive():  # noqa: ASYNC110 - no event tells this
                await anyio.sleep(_POLL_SECONDS)
        tree.kill()
        self.pipe.close()


def _cannot_start(command: Command, error: OSError | ValueError) -> Closed:
    program = command.argv[0]
    cause = error.strerror or str(error) if isinstance(error, OSError) else str(error)
    if isinstance(error, OSError) and command.cwd is not None and error.filename == command.cwd:
        cause = f"its folder {command.cwd!r}: {cause}"
    elif isinstance(error, FileNotFoundError):
        cause = "no such program" if os.path.dirname(program) else "no such program on PATH"
        if " " in program:
            cause += ". If it holds arguments, put them in `args`, or leave out the quotes"
    return Closed(f"could not start {program!r}: {cause}")


def _cause_of_end(status: int | None) -> str:
    if status is None:
        return "the server closed its stdin or stdout"
    if status >= 0:
        return f"the server exited with status {status}"
    return f"the server was killed by signal {-status} ({signal.strsignal(-status)})"


def when_done(wait: Callable[[], bool], then: Callable[[], object]) -> None:
    """Call `then` on the event loop if `wait` returns True.

    The thread is its own, as the wait may last as long as the guard, and must not hold up its exit.
    """
    loop = asyncio.get_running_loop()

    def watch() -> None:
        if wait():
            with suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(then)

    threading.Thread(target=watch, daemon=True).start()
