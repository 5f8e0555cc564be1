"""The ASGI application: it takes each request to its Endpoint, and runs each Endpoint in a task."""

import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio.abc import TaskGroup

from mcp_guard.config.settings import Settings
from mcp_guard.rpc.errors import SHUTTING_DOWN, describe
from mcp_guard.transports.endpoint import SHUTDOWN, Endpoint
from mcp_guard.transports.http import preload
from mcp_guard.transports.http.server.access import AccessPolicy, preflight_headers
from mcp_guard.transports.http.server.exchange import (
    JSON_TYPE,
    Disconnected,
    Event,
    HttpExchange,
    HttpRefusal,
    Receive,
    Refused,
    Send,
    unavailable,
)
from mcp_guard.transports.http.server.sessions import (
    SESSION_HEADER,
    HttpSession,
    SseSession,
    StreamableSession,
)
from mcp_guard.wire.message import Batch, Failure, Message, Received, RequestId, requests_in
from mcp_guard.wire.protocol import HANDSHAKE_REVISIONS, is_stateless

if TYPE_CHECKING:
    from mcp_guard.transports.http.server.stateless import SharedEndpoint

log = logging.getLogger("mcp_guard")

Serve = Callable[[Endpoint, str], Awaitable[object]]
"""Serves one client until it closes. The string is the client's part of the store."""

_Kind = TypeVar("_Kind", bound=HttpSession)
_SSE_POST_PATH = "/messages"
_SSE_SESSION_ID = re.compile(r"(?:^|&)session_id=([^&]+)")


class HttpApp:
    def __init__(self, access: AccessPolicy, serve: Serve, settings: Settings, tasks: TaskGroup) -> None:
        self._access, self._serve, self._settings, self._tasks = access, serve, settings, tasks
        self._sessions: dict[str, HttpSession] = {}
        self._shared: SharedEndpoint | None = None
        self._warned_of_limit = False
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
            log.error("an HTTP request ended on an %s", describe(error))
            raise

    @property
    def busy(self) -> bool:
        """Whether a request still runs, or an answer is still on its way."""
        return any(endpoint and endpoint.busy for endpoint in (*self._sessions.values(), self._shared))

    def shut_down(self) -> None:
        """Answer all that still runs, and end every response."""
        for endpoint in (*self._sessions.values(), self._shared):
            if endpoint is not None:
                endpoint.end(SHUTTING_DOWN)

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
            await self._post_in_session(exchange, self._find(session_id, StreamableSession))
            return
        if names_stateless and self._shared is not None:
            await self._shared.inbox.wait_for_room()
        received = await exchange.read(self._settings.max_message_bytes)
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
        if self._shared is None:
            self._shared = stateless.SharedEndpoint(self._settings.max_message_bytes)
            self._tasks.start_soon(self._run_shared, self._shared)
        await self._shared.post(exchange, message)

    async def _initialize(self, exchange: HttpExchange, request: Message) -> None:
        session = StreamableSession()
        self._open(session, request.id)
        with session.in_use():
            await session.initialize(exchange, request)

    async def _post_in_session(self, exchange: HttpExchange, session: HttpSession) -> None:
        # Not yet a use: a client that leaves goes unnoticed here, and would keep the session for ever.
        await session.inbox.wait_for_room()
        with session.in_use():
            received = await exchange.read(self._settings.max_message_bytes)
            if self.stopping and (request_ids := requests_in(received)):
                self._check_running(request_ids if isinstance(received, Batch) else request_ids[0])
            self._find(session.id, type(session))  # it may have ended while the body came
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
        session = SseSession(exchange)
        self._open(session)
        with session.in_use():
            await session.stream(_SSE_POST_PATH)

    async def _post_sse(self, exchange: HttpExchange) -> None:
        named = _SSE_SESSION_ID.search(exchange.query.decode("latin-1"))
        if named is None:
            raise HttpRefusal(400, "post to the URL in the first event of /sse, which has a session_id")
        await self._post_in_session(exchange, self._find(named[1], SseSession))

    def _session_of(self, exchange: HttpExchange) -> StreamableSession:
        if SESSION_HEADER not in exchange.headers or _names_stateless_revision(exchange):
            raise _wrong_method("POST")
        return self._find(exchange.headers[SESSION_HEADER], StreamableSession)

    def _check_running(self, request_id: Refused = None) -> None:
        if self.stopping:
            raise unavailable("it is shutting down, and did not run this request", request_id)

    def _find(self, session_id: str, kind: type[_Kind]) -> _Kind:
        session = self._sessions.get(session_id)
        if not isinstance(session, kind) or session.inbox.closed:
            raise HttpRefusal(404, "this session is unknown or has ended, so open a new one")
        return session

    def _open(self, session: HttpSession, request_id: RequestId | None = None) -> None:
        """Begin to serve a new session, unless the guard is stopping or has too many."""
        self._check_running(request_id)
        limit = self._settings.max_sessions
        if sum(not other.inbox.closed for other in self._sessions.values()) >= limit:
            text = f"no new session can be opened, because max_sessions ({limit}) are open"
            if not self._warned_of_limit:
                self._warned_of_limit = True
                log.warning(text)
            raise unavailable(text, request_id)
        self._sessions[session.id] = session
        self._tasks.start_soon(self._run_session, session)

    async def _run_session(self, session: HttpSession) -> None:
        async def expire() -> None:
            await session.close_when_idle(self._settings.session_idle_seconds)
            # A relay never ends by itself if its server does not read.
            tasks.cancel_scope.deadline = anyio.current_time() + SHUTDOWN.relay

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(expire)
                # Not the session's id: a shared store shows its keys to whoever runs it.
                await self._serve_alone(session, secrets.token_hex(16))
                tasks.cancel_scope.cancel()
        finally:
            del self._sessions[session.id]
            session.end("the session ended")

    async def _run_shared(self, shared: "SharedEndpoint") -> None:
        try:
            await self._serve_alone(shared, "")
        finally:
            self._shared = None
            shared.end("the connection to the server ended")

    async def _serve_alone(self, endpoint: Endpoint, scope: str) -> None:
        try:
            await self._serve(endpoint, scope)
        except Exception as error:  # one connection's fault must not end the others
            log.error("a connection ended on an %s", describe(error))


def _names_stateless_revision(exchange: HttpExchange) -> bool:
    """Whether the header names the stateless era, or an unknown revision. That era lists the known ones."""
    revision = exchange.headers.get("mcp-protocol-version")
    return revision is not None and revision not in HANDSHAKE_REVISIONS


def _wrong_method(allowed: str) -> HttpRefusal:
    return HttpRefusal(405, f"the method must be {allowed}", headers=[(b"allow", allowed.encode())])
