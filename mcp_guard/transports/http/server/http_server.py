"""The socket, uvicorn, and the order in which things stop."""

import asyncio
import ipaddress
import logging
import math
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mcp_guard.config.settings import Settings
from mcp_guard.errors import ConfigError
from mcp_guard.transports.endpoint import SHUTDOWN
from mcp_guard.transports.http.server.access import AccessPolicy
from mcp_guard.transports.http.server.app import HttpApp, Serve

log = logging.getLogger("mcp_guard")

_IDLE_CONNECTION_SECONDS = 75
"""Longer than most load balancers keep one, so that none sends a call down a closing connection."""
_BUSY_POLL_SECONDS = 0.05
_MOST_HEADER_KIB = 256


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the caller: uvicorn would stop before running calls have finished."""
        yield


class HttpServer:
    def __init__(self, settings: Settings, host: str, port: int) -> None:
        """Binds the socket. Raises ConfigError for a set-up that is not safe, and OSError."""
        try:
            # A name with both kinds of address gets IPv4, which every client tries.
            family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except UnicodeError:
            raise ConfigError(f"--listen: {host!r} is not a host name") from None
        ip = ipaddress.ip_address(address[0])
        url_host = f"[{host}]" if ":" in host else host
        self._settings = settings
        self._access = AccessPolicy(settings, url_host, loopback=ip.is_loopback)
        self._socket = socket.create_server(
            address, family=family, dualstack_ipv6=ip.version == 6 and ip.is_unspecified
        )
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        self.url = f"http://{url_host}:{self._socket.getsockname()[1]}"

    async def run(self, serve: Serve, stop_requested: Callable[[], Awaitable[object]]) -> None:
        """Serve until `stop_requested` returns. If it returns again, running calls are not waited for."""
        async with anyio.create_task_group() as http_task, anyio.create_task_group() as connection_tasks:
            app = HttpApp(self._access, serve, self._settings, connection_tasks)
            http = _Uvicorn(_config(app))
            http_task.start_soon(http.serve, [self._socket])
            await stop_requested()
            app.stopping = True
            if app.busy:
                await self._let_calls_finish(app, stop_requested)
            app.shut_down()
            http.should_exit = True
            connection_tasks.cancel_scope.cancel()

    async def _let_calls_finish(self, app: HttpApp, stop_requested: Callable[[], Awaitable[object]]) -> None:
        log.info("stopping: running calls have %g s to finish", self._settings.shutdown_seconds)
        with anyio.move_on_after(self._settings.shutdown_seconds):
            while app.busy:  # polled, as a signal for this would cost every call
                with anyio.move_on_after(_BUSY_POLL_SECONDS):
                    await stop_requested()
                    return


def _config(app: HttpApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=_HttpProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",  # any client could fill the log with its warnings
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=math.ceil(SHUTDOWN.grace),
    )


class _HttpProtocol(HttpToolsProtocol):
    """uvicorn's fast HTTP parser, with a limit on headers, and keeping the body of an upgrade offer.

    By itself it gathers a path, headers and trailers without limit, before any token is checked. And it
    drops the body of a request that offers an upgrade, as Java's client and `curl --http2` do.
    """

    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]  # as uvicorn's
        super().connection_made(transport)
        self.parser = _UpgradeDecliner(self)

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_KIB << 10 and not self.transport.is_closing():
            self.send_400_response(f"mcp-guard: the request's headers are over {_MOST_HEADER_KIB} KiB")

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()


class _UpgradeDecliner(HttpRequestParser):
    """Reads a request that offers an upgrade again, without the offer."""

    def __init__(self, protocol: _HttpProtocol) -> None:
        super().__init__(protocol)
        self._protocol = protocol

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except HttpParserUpgrade as upgrade:
            protocol, method = self._protocol, self.get_method()
            if method == b"CONNECT":
                raise HttpParserError from None
            start = b"%b %b HTTP/1.1" % (method, protocol.url)
            headers = (b"%b: %b" % header for header in protocol.headers if header[0] != b"upgrade")
            protocol.parser = _UpgradeDecliner(protocol)
            protocol.parser.feed_data(b"\r\n".join([start, *headers, b"", data[upgrade.args[0] :]]))
