"""The client, on this process's own stdin and stdout."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
import anyio.to_thread

from mcp_guard import system
from mcp_guard.transports.endpoint import Closed, Endpoint
from mcp_guard.transports.pipe import PipeEndpoint
from mcp_guard.transports.streams import FLUSH_SECONDS, stream_endpoint
from mcp_guard.transports.threads import when_done

_STDIN, _STDOUT = 0, 1
_STDIN_CLOSED = "the client closed stdin"


@asynccontextmanager
async def open_stdio(limit: int, on_hang_up: Callable[[], None]) -> AsyncIterator[Endpoint]:
    """`on_hang_up` is called when nobody reads stdout any more, so that no answer is worth waiting for."""
    when_done(lambda: system.wait_for_hang_up(_STDOUT), on_hang_up)
    if not (system.can_poll(_STDIN) and system.can_poll(_STDOUT)):
        async with stream_endpoint(_read_in_thread, _write_in_thread, limit) as endpoint:
            yield endpoint
        return
    pipe: PipeEndpoint = PipeEndpoint(
        _STDIN, _STDOUT, limit, on_eof=lambda: pipe.inbox.close(Closed(_STDIN_CLOSED)), on_broken=on_hang_up
    )
    try:
        yield pipe
        with anyio.move_on_after(FLUSH_SECONDS):
            await pipe.drain(down_to=0)
    finally:
        pipe.detach()
        system.set_blocking(_STDIN, True)
        system.set_blocking(_STDOUT, True)


async def _read_in_thread() -> bytes:
    try:
        chunk = await anyio.to_thread.run_sync(os.read, _STDIN, 1 << 18, abandon_on_cancel=True)
    except OSError:
        chunk = b""
    if not chunk:
        raise Closed(_STDIN_CLOSED)
    return chunk


async def _write_in_thread(data: bytes) -> None:
    unsent = memoryview(data)
    try:
        while unsent:
            unsent = unsent[
                await anyio.to_thread.run_sync(os.write, _STDOUT, unsent, abandon_on_cancel=True) :
            ]
    except OSError:
        raise Closed("the client closed stdout") from None
