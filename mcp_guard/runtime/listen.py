"""`run --listen`: the service behind an HTTP server, until a signal ends it."""

import logging

import anyio

from mcp_guard.config.settings import Settings
from mcp_guard.runtime.assembly import Service
from mcp_guard.runtime.loop import stop_signals
from mcp_guard.system import allocator
from mcp_guard.transports.budget import in_flight
from mcp_guard.transports.http.server.http_server import HttpServer

_QUIET_SECONDS = 1.0

log = logging.getLogger("mcp_guard")


async def listen(service: Service, settings: Settings, host: str, port: int) -> None:
    """Raises ConfigError for a set-up that is not safe, and OSError if it cannot bind."""
    server = HttpServer(settings, host, port)
    signals = anyio.Semaphore(0)
    allocator.share_one_heap()
    async with stop_signals(signals.release), anyio.create_task_group() as tasks:
        tasks.start_soon(_trim_when_quiet)
        log.info("listening on %s/mcp", server.url)
        await server.run(service.serve, signals.acquire)
        tasks.cancel_scope.cancel()


async def _trim_when_quiet() -> None:
    """A shared guard runs for weeks, and should not stay as large as its busiest moment made it."""
    while True:
        await in_flight().wait_until_quiet(_QUIET_SECONDS)
        allocator.trim()
