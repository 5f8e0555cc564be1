"""The guard as a process: its event loop and its log, and serving on stdio or HTTP until a signal comes."""

import logging
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import anyio

from mcp_guard.config.settings import Config, Settings
from mcp_guard.runtime.assembly import open_service
from mcp_guard.system import descriptors, processes
from mcp_guard.transports.budget import in_flight
from mcp_guard.transports.endpoint import SHUTDOWN, Closed, Endpoint
from mcp_guard.transports.stdio import open_stdio
from mcp_guard.wire.message import INTERNAL_ERROR, error_response, requests_in

T = TypeVar("T")

_SWITCH_SECONDS = 0.0005
"""How soon a thread that clips a huge result lets the loop relay a small one."""
_QUIET_SECONDS = 1.0
_BUSY_BYTES = 8 << 20
"""After less than this the memory is kept. To get it again would slow a 3 MB result by a quarter."""

log = logging.getLogger("mcp_guard")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if not line.isprintable():  # a tool's name is someone else's text
            line = line.encode("unicode_escape").decode()
        descriptors.write_stderr(f"mcp-guard: {line}\n")


def run(main: Callable[[], Awaitable[T]]) -> T:
    """Set up the log, and run `main` on a new event loop."""
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)
    sys.setswitchinterval(_SWITCH_SECONDS)
    processes.share_one_heap()
    return anyio.run(main, backend_options={"use_uvloop": sys.platform != "win32"})


@asynccontextmanager
async def stop_signals(on_signal: Callable[[], None]) -> AsyncIterator[None]:
    """While the block runs, SIGTERM, SIGINT and SIGHUP call `on_signal` and do nothing else."""
    with anyio.open_signal_receiver(*processes.STOP_SIGNALS) as signals:

        async def watch() -> None:
            async for _ in signals:
                on_signal()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            yield
            tasks.cancel_scope.cancel()


async def serve_stdio(config: Config, started: "subprocess.Popen[bytes] | None") -> bool:
    """Serve one client. Returns False if the upstream was down at the end, or answers were left unread."""
    async with open_service(config, started=started) as service:
        return await _until_stopped(service.serve, config.settings.max_message_bytes)


async def refuse_on_stdio(cause: str) -> None:
    """Give each request the reason why the guard cannot run. Few people ever see a server's stderr."""

    async def refuse(client: Endpoint) -> bool:
        with suppress(Closed):
            while True:
                for request_id in requests_in(await client.receive()):
                    client.send(error_response(request_id, INTERNAL_ERROR, f"mcp-guard cannot run: {cause}"))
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
            log.error("%s", closed.reason)
            return False
    return healthy


async def serve_http(config: Config, host: str, port: int) -> None:
    """Serve clients until a signal comes. Raises ConfigError for an unsafe set-up, and OSError."""
    from mcp_guard.transports.http.server.http_server import HttpServer

    async def trim_when_quiet() -> None:
        """Give memory back after each busy moment, as a shared guard runs for weeks."""
        while True:
            await in_flight().wait_until_quiet(_BUSY_BYTES, _QUIET_SECONDS)
            processes.trim_heap()

    signals = anyio.Semaphore(0)
    async with open_service(config) as service:
        server = HttpServer(config.settings, host, port)
        async with stop_signals(signals.release), anyio.create_task_group() as tasks:
            tasks.start_soon(trim_when_quiet)
            log.info("listening on %s/mcp", server.url)
            await server.run(service.serve, signals.acquire)
            tasks.cancel_scope.cancel()
