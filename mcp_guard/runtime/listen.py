"""`run --listen`: the service behind an HTTP server, until a signal ends it."""

import logging

import anyio

from mcp_guard.config.settings import Settings
from mcp_guard.runtime.assembly import Service
from mcp_guard.runtime.loop import stop_signals
from mcp_guard.transports.http.server.http_server import HttpServer

log = logging.getLogger("mcp_guard")


async def listen(service: Service, settings: Settings, host: str, port: int) -> None:
    """Raises ConfigError for a set-up that is not safe, and OSError if it cannot bind."""
    server = HttpServer(settings, host, port)
    signals = anyio.Semaphore(0)
    async with stop_signals(signals.release):
        log.info("listening on %s/mcp", server.url)
        await server.run(service.serve, signals.acquire)
