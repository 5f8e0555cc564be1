"""Who may talk to the guard: the checks on Origin, Host and the token, and CORS."""

import hmac
import re
from collections.abc import Iterable

from mcp_guard.config.settings import Settings
from mcp_guard.errors import ConfigError
from mcp_guard.transports.http.server.exchange import Header, HttpExchange, HttpRefusal

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_LOOPBACK_ORIGINS = tuple(f"{scheme}://{host}" for scheme in ("http", "https") for host in _LOOPBACK_HOSTS)
_ANY_PORT = r"(?::\d+)?"


class AccessPolicy:
    def __init__(self, settings: Settings, host: str, *, loopback: bool) -> None:
        """`host` is the address that we listen on, as a URL would have it."""
        self._token = (settings.auth_token or "").encode()
        if not self._token and not loopback:
            raise ConfigError(
                f"--listen on {host} can be reached from other machines, so it needs auth_token: "
                "set MCP_GUARD_AUTH_TOKEN, or put it in the config file"
            )
        origins = [origin.rstrip("/") for origin in settings.allowed_origins]
        _check_entries(settings.allowed_hosts, origins)
        # Checking Host stops DNS rebinding. So does the token, and a load balancer may send any name.
        hosts = settings.allowed_hosts or (() if loopback else ("*",))
        self._hosts = _pattern([*_LOOPBACK_HOSTS, host, *hosts], _ANY_PORT)
        self._loopback_origins = _pattern(_LOOPBACK_ORIGINS, _ANY_PORT)
        self._listed_origins = _pattern(origins)

    def check_origin(self, exchange: HttpExchange) -> None:
        origin = exchange.headers.get("origin")
        if origin is None:
            # A page can make a browser GET /sse with no Origin, and each such request starts a server.
            if exchange.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
                raise HttpRefusal(
                    403, "a request from another site needs an Origin that is in allowed_origins"
                )
        elif origin and self._listed_origins.fullmatch(origin):
            exchange.reply_headers |= {
                b"access-control-allow-origin": origin.encode("latin-1"),
                b"access-control-expose-headers": b"mcp-session-id, www-authenticate",
                b"vary": b"origin",
            }
        elif not self._loopback_origins.fullmatch(origin):
            raise HttpRefusal(403, "this Origin is not in allowed_origins")

    def check_host(self, exchange: HttpExchange) -> None:
        if not self._hosts.fullmatch(exchange.headers.get("host", "")):
            raise HttpRefusal(421, "this Host is not in allowed_hosts")

    def check_token(self, exchange: HttpExchange) -> None:
        if not self._token:
            return
        scheme, _, token = exchange.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            text, challenge = "send the auth_token as 'Authorization: Bearer TOKEN'", b"Bearer"
        elif hmac.compare_digest(token.strip().encode("latin-1"), self._token):
            return
        else:
            text, challenge = "the bearer token is not the auth_token", b'Bearer error="invalid_token"'
        raise HttpRefusal(401, text, headers=[(b"www-authenticate", challenge)])


def preflight_headers(exchange: HttpExchange) -> list[Header]:
    """The answer to a CORS preflight. A browser heeds it only if `check_origin` has allowed the origin."""
    wanted = exchange.headers.get("access-control-request-headers", "")
    return [
        (b"access-control-allow-methods", b"GET, POST, DELETE"),
        (b"access-control-allow-headers", wanted.encode("latin-1")),
        (b"access-control-max-age", b"3600"),
    ]


def _check_entries(hosts: Iterable[str], origins: Iterable[str]) -> None:
    """Refuse an entry of the wrong form, which would match nothing and say nothing."""
    for host in hosts:
        if not host or "/" in host:
            raise ConfigError(f"allowed_hosts: {host!r} is not a host, such as mcp.example.com")
    for origin in origins:
        if not re.fullmatch(r"[^/]+://[^/]+", origin):
            raise ConfigError(f"allowed_origins: {origin!r} is not an origin, such as https://example.com")


def _pattern(entries: Iterable[str], suffix: str = "") -> re.Pattern[str]:
    choices = "|".join(re.escape(entry).replace(r"\*", r"[^/\s,]*") for entry in entries)
    return re.compile(f"(?:{choices}){suffix}", re.IGNORECASE)
