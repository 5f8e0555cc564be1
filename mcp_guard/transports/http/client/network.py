"""An httpx2 client that trusts what the user's other tools trust, and lets calls take any time."""

import functools
import logging
import os
import socket
import ssl

import httpcore2
import httpx2

from mcp_guard.transports.endpoint import Closed

log = logging.getLogger("mcp_guard")

_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_EXTRA_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_TIMEOUT = httpx2.Timeout(None, connect=30)
# Node and uvicorn close an idle connection after 5 s. A call that crossed that close could not be repeated.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=4)
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}

# No option sets this. Each read passes through three libraries, and a large result takes many of 64 KiB.
httpcore2.AsyncHTTP11Connection.READ_NUM_BYTES = 1 << 20


def new_client() -> httpx2.AsyncClient:
    try:
        trust = _trust(*map(os.environ.get, _CA_VARIABLES + _EXTRA_CA_VARIABLES))
    except OSError:
        raise Closed("SSL_CERT_FILE does not name a readable file of PEM certificates") from None
    try:
        return httpx2.AsyncClient(verify=trust, timeout=_TIMEOUT, limits=_LIMITS)
    except ImportError:
        raise Closed("a proxy variable names a SOCKS proxy, which needs the socksio package") from None
    except (ValueError, httpx2.InvalidURL):
        raise Closed("HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is not a valid proxy URL") from None


def probe_while_silent(connection: socket.socket) -> None:
    """With no time limit on a call, only TCP can tell that the other end has vanished."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _PROBES.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


@functools.cache
def _trust(*_variables: str | None) -> ssl.SSLContext:
    """Loading certificates is slow, so connections share the result while the variables stay the same."""
    context = httpx2.create_ssl_context()
    loaded = {None, "", os.environ.get("SSL_CERT_FILE")}
    for name in _EXTRA_CA_VARIABLES:
        if (path := os.environ.get(name)) not in loaded:
            loaded.add(path)
            try:
                context.load_verify_locations(path)
            except OSError:
                log.warning("ignoring %s, which does not name a readable file of PEM certificates", name)
    return context
