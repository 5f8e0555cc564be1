"""The ASGI application: which request goes where."""

import logging
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs

from mcp_guard.transports.http import preload
from mcp_guard.transports.http.server.access import AccessPolicy, preflight_headers
from mcp_guard.transports.http.server.connections import Connections
from mcp_guard.transports.http.server.exchange import (
    JSON_TYPE,
    Disconnected,
    Event,
    HttpExchange,
    HttpRefusal,
    Receive,
    Send,
    unavailable,
)
from mcp_guard.transports.http.server.sessions import (
    SESSION_HEADER,
    HttpSession,
    SseSession,
    StreamableSession,
    requests_in,
)
from mcp_guard.wire.message import Failure, Message, Received, RequestId
from mcp_guard.wire.protocol import HANDSHAKE_REVISIONS, is_stateless

log = logging.getLogger("mcp_guard")

_SSE_POST_PATH = "/messages"


class HttpApp:
    def __init__(self, access: AccessPolicy, connections: Connections, max_message_bytes: int) -> None:
        self._access = access
        self._connections = connections
        self._limit = max_message_bytes
        self.stopping = False
        """New requests are refused. Answers and cancellations still pass, as running calls need them."""
        self._routes: dict[str, dict[str, Callable[[HttpExchange], Awaitable[None]]]] = {
            "/mcp": {"POST": self._post, "GET": self._get, "DELETE": self._delete},
            "/sse": {"GET": self._get_sse},
            _SSE_POST_PATH: {"POST": self._post_sse},
            "/healthz": {"GET": self._health, "HEAD": self._health},
        }

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        exchange = HttpExchange(scope, receive, send)
        try:
            await self._route(exchange)
        except HttpRefusal as refusal:
            await exchange.reply(refusal.status, refusal.body, JSON_TYPE, *refusal.headers)
        except Disconnected:
            pass
        except Exception as error:
            log.error("an HTTP request ended on an internal error (%s)", type(error).__name__)
            raise

    async def _route(self, exchange: HttpExchange) -> None:
        self._access.check_origin(exchange)
        if exchange.path != "/healthz":  # probes come by IP address, and have no token
            self._access.check_host(exchange)
            if exchange.method == "OPTIONS":  # nor has a browser's preflight
                await exchange.reply(200, b"", *preflight_headers(exchange))
                return
            self._access.check_token(exchange)
        methods = self._routes.get(exchange.path)
        if methods is None:
            raise HttpRefusal(404, "there is no such path: use /mcp, or /sse for the older transport")
        if exchange.method not in methods:
            raise _wrong_method(", ".join(methods))
        await methods[exchange.method](exchange)

    async def _health(self, exchange: HttpExchange) -> None:
        self._check_running()
        await exchange.reply(200, b'{"status":"ok"}', JSON_TYPE)

    async def _post(self, exchange: HttpExchange) -> None:
        names_stateless = _names_stateless_revision(exchange)
        if SESSION_HEADER in exchange.headers and not names_stateless:
            session_id = exchange.headers[SESSION_HEADER]
            await self._post_in_session(exchange, self._connections.find(session_id, StreamableSession))
            return
        if names_stateless:
            await self._connections.wait_for_shared_room()
        received = await exchange.read(self._limit)
        if isinstance(received, Failure):
            raise exchange.refusal_of(received)
        request = received if isinstance(received, Message) and received.is_request else None
        request_id = request.id if request else None
        if names_stateless or (request and is_stateless(request)):
            await self._post_stateless(exchange, received, request_id)
        elif request and request.method == "initialize":
            await self._initialize(exchange, request)
        else:
            self._check_running(request_id)
            text = "this message needs the Mcp-Session-Id header that came with the answer to initialize"
            raise HttpRefusal(400, text, request_id=request_id)

    async def _post_stateless(
        self, exchange: HttpExchange, received: Received, request_id: RequestId | None
    ) -> None:
        await preload("mcp_guard.transports.http.server.stateless")  # only this era needs the SDK
        from mcp_guard.transports.http.server import stateless

        self._check_running(request_id)
        message = stateless.checked(exchange, received)
        await self._connections.shared().post(exchange, message)

    async def _initialize(self, exchange: HttpExchange, request: Message) -> None:
        self._check_running(request.id)
        session = StreamableSession()
        self._connections.open(session, request.id)
        with session.in_use():
            await session.initialize(exchange, request)

    async def _post_in_session(self, exchange: HttpExchange, session: HttpSession) -> None:
        # Not yet a use: a client that leaves goes unnoticed here, and would keep the session for ever.
        await session.inbox.wait_for_room()
        with session.in_use():
            received = await exchange.read(self._limit)
            if self.stopping and (request_ids := requests_in(received)):
                self._check_running(request_ids[0])
            self._connections.find(session.id, type(session))  # it may have ended while the body came
            await session.post(exchange, received)

    async def _get(self, exchange: HttpExchange) -> None:
        session = self._session_of(exchange)
        if not exchange.accepts_events:
            raise HttpRefusal(406, "this stream needs Accept: text/event-stream")
        self._check_running()
        with session.in_use():
            await session.stream(exchange)

    async def _delete(self, exchange: HttpExchange) -> None:
        self._session_of(exchange).close()
        await exchange.reply(200)

    async def _get_sse(self, exchange: HttpExchange) -> None:
        self._check_running()
        session = SseSession(exchange)
        self._connections.open(session)
        with session.in_use():
            await session.stream(_SSE_POST_PATH)

    async def _post_sse(self, exchange: HttpExchange) -> None:
        session_ids = parse_qs(exchange.query.decode("latin-1")).get("session_id")
        if not session_ids:
            raise HttpRefusal(400, "post to the URL in the first event of /sse, which has a session_id")
        await self._post_in_session(exchange, self._connections.find(session_ids[0], SseSession))

    def _session_of(self, exchange: HttpExchange) -> StreamableSession:
        if SESSION_HEADER not in exchange.headers or _names_stateless_revision(exchange):
            raise _wrong_method("POST")
        return self._connections.find(exchange.headers[SESSION_HEADER], StreamableSession)

    def _check_running(self, request_id: RequestId | None = None) -> None:
        if self.stopping:
            raise unavailable("it is shutting down, and did not run this request", request_id)


def _names_stateless_revision(exchange: HttpExchange) -> bool:
    """Whether the header names that era. An unknown revision counts, so as to be told the known ones."""
    revision = exchange.headers.get("mcp-protocol-version")
    return revision is not None and revision not in HANDSHAKE_REVISIONS


def _wrong_method(allowed: str) -> HttpRefusal:
    return HttpRefusal(405, f"the method must be {allowed}", headers=[(b"allow", allowed.encode())])
