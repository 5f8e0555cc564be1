"""Serve one client on stdin and stdout."""

import logging
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from mcp_guard.config.settings import Config, Settings
from mcp_guard.runtime.assembly import open_service
from mcp_guard.runtime.loop import stop_signals
from mcp_guard.transports.endpoint import SHUTDOWN, Closed, Endpoint
from mcp_guard.transports.stdio import open_stdio
from mcp_guard.wire.message import INTERNAL_ERROR, Message, elements, error_response


async def serve_stdio(config: Config, started: "subprocess.Popen[bytes] | None") -> bool:
    """Returns False if the upstream was down at the end, or answers were left unread."""
    async with open_service(config, started=started) as service:
        return await _until_stopped(service.serve, config.settings.max_message_bytes)


async def refuse_on_stdio(cause: str) -> None:
    """Give each request the reason why the guard cannot run. Few people ever see a server's stderr."""

    async def refuse(client: Endpoint) -> bool:
        with suppress(Closed):
            while True:
                for message in elements(await client.receive()):
                    if isinstance(message, Message) and message.is_request:
                        client.send(
                            error_response(message.id, INTERNAL_ERROR, f"mcp-guard cannot run: {cause}")
                        )
                await client.drain()
        return False

    await _until_stopped(refuse, Settings().max_message_bytes)


async def _until_stopped(serve: Callable[[Endpoint], Awaitable[bool]], limit: int) -> bool:
    healthy = True
    serving, leaving = anyio.CancelScope(), anyio.CancelScope()

    def stop() -> None:
        serving.cancel()
        leaving.deadline = min(leaving.deadline, anyio.current_time() + SHUTDOWN.last_read)

    async with stop_signals(stop):
        try:
            with leaving:
                async with open_stdio(limit, stop) as client:
                    with serving:
                        healthy = await serve(client)
        except Closed as closed:
            logging.getLogger("mcp_guard").error("%s", closed.reason)
            return False
    return healthy
