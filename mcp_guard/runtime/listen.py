"""`run --listen`: the service behind an HTTP server, until a signal ends it."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mcp_guard.config.settings import Settings
from mcp_guard.transports.http.front.server import Server

if TYPE_CHECKING:
    from mcp_guard.runtime.assembly import Service

log = logging.getLogger("mcp_guard")


async def listen(service: "Service", settings: Settings, host: str, port: int) -> None:
    """Raises ConfigError for a set-up that is not safe, and OSError if it cannot bind."""
    server = Server(settings, host, port)
    with _stop_signals() as next_signal:
        log.info("listening on %s/mcp", server.url)
        await server.run(service.serve, next_signal)


@contextmanager
def _stop_signals() -> Iterator[Callable[[], Awaitable[object]]]:
    loop = asyncio.get_running_loop()
    signals: asyncio.Queue[int] = asyncio.Queue()
    wanted = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGINT", "SIGHUP")]
    earlier = {
        number: signal.signal(number, lambda number, _: loop.call_soon_threadsafe(signals.put_nowait, number))
        for number in wanted
    }
    try:
        yield signals.get
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
