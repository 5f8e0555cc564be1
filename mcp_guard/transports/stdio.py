"""The client, on this process's own stdin and stdout."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
import anyio.to_thread

from mcp_guard.system import descriptors
from mcp_guard.transports.endpoint import SHUTDOWN, Closed, Endpoint
from mcp_guard.transports.pipe import PipeEndpoint
from mcp_guard.transports.streams import stream_endpoint
from mcp_guard.transports.waiting import when_done

_STDIN, _STDOUT = 0, 1
_STDIN_CLOSED = "the client closed stdin"


@asynccontextmanager
async def open_stdio(limit: int, on_hang_up: Callable[[], None]) -> AsyncIterator[Endpoint]:
    """`on_hang_up` is called when no answer is worth waiting for any more.

    Leaving raises Closed if the client did not read all that was sent.
    """
    when_done(lambda: descriptors.wait_for_hang_up(_STDOUT), on_hang_up)
    if not (descriptors.can_poll(_STDIN) and descriptors.can_poll(_STDOUT)):
        async with stream_endpoint(_read_in_thread, _write_in_thread, limit) as endpoint:
            yield endpoint
        return
    pipe: PipeEndpoint = PipeEndpoint(
        _STDIN, _STDOUT, limit, on_eof=lambda: pipe.inbox.close(Closed(_STDIN_CLOSED)), on_broken=on_hang_up
    )

    def leave() -> None:
        if not pipe.inbox.is_spent:
            on_hang_up()

    # A server that does not read keeps us from reading up to the end of stdin, but not from leaving.
    loop = asyncio.get_running_loop()
    when_done(
        lambda: descriptors.wait_for_hang_up(_STDIN, reading=True),
        lambda: loop.call_later(SHUTDOWN.relay, leave),
    )
    try:
        yield pipe
        if not await pipe.flush(SHUTDOWN.last_read):
            raise Closed("the client stopped reading, so its last answers are incomplete")
    finally:
        pipe.detach()
        descriptors.set_blocking(_STDIN, True)
        descriptors.set_blocking(_STDOUT, True)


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
            written = await anyio.to_thread.run_sync(os.write, _STDOUT, unsent, abandon_on_cancel=True)
            unsent = unsent[written:]
    except OSError:
        raise Closed("the client closed stdout") from None
