"""The client, on this process's own stdin and stdout."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from mcp_guard.system import descriptors
from mcp_guard.transports.endpoint import SHUTDOWN, Closed, Endpoint
from mcp_guard.transports.pipe import PipeEndpoint, open_pipe
from mcp_guard.transports.waiting import when_done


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
