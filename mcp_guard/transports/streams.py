"""An Endpoint on any pair of async read and write functions.

It serves where the event loop cannot watch a descriptor: files, terminals, and pipes on Windows.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio

from mcp_guard.transports.endpoint import Closed, Endpoint
from mcp_guard.transports.memory import Mailbox, MemoryEndpoint
from mcp_guard.wire.framing import LineReader, one_line
from mcp_guard.wire.message import Failure


@asynccontextmanager
async def stream_endpoint(
    read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[object]], limit: int
) -> AsyncIterator[Endpoint]:
    """Each function raises Closed when the peer has gone."""
    inbox, outbox = Mailbox(), Mailbox()
    flushed = anyio.Event()

    async def keep_reading() -> None:
        lines = LineReader(limit)
        try:
            while True:
                for received in lines.feed(await read()):
                    inbox.put(received)
                await inbox.wait_for_room()
        except Closed as closed:
            for received in lines.finish():
                inbox.put(received)
            inbox.close(closed)

    async def keep_writing() -> None:
        try:
            while True:
                if not isinstance(packet := await outbox.take(), Failure):
                    await write(one_line(packet) + b"\n")
        except Closed as closed:
            outbox.close(closed)
            inbox.close(closed)
            flushed.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep_reading)
        tasks.start_soon(keep_writing)
        yield MemoryEndpoint(inbox, outbox)
        outbox.close(Closed("the connection was closed"))
        await flushed.wait()
        tasks.cancel_scope.cancel()
