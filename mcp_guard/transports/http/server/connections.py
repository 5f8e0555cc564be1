"""The Endpoints that are being served, each in a task of its own: how many, how long, and their end."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio.abc import TaskGroup

from mcp_guard.config.settings import Settings
from mcp_guard.transports.endpoint import SHUTDOWN, Endpoint
from mcp_guard.transports.http.server.exchange import HttpRefusal, unavailable
from mcp_guard.transports.http.server.sessions import HttpSession
from mcp_guard.wire.message import RequestId

if TYPE_CHECKING:
    from mcp_guard.transports.http.server.stateless import SharedEndpoint

log = logging.getLogger("mcp_guard")

Serve = Callable[[Endpoint, str], Awaitable[object]]
"""Serves one client until it closes. The string is the client's part of the store."""

_Kind = TypeVar("_Kind", bound=HttpSession)


class Connections:
    def __init__(self, serve: Serve, settings: Settings, tasks: TaskGroup) -> None:
        self._serve = serve
        self._settings = settings
        self._tasks = tasks
        self._sessions: dict[str, HttpSession] = {}
        self._shared: SharedEndpoint | None = None
        self._warned_of_limit = False

    def shared(self) -> "SharedEndpoint":
        if self._shared is None:
            from mcp_guard.transports.http.server.stateless import SharedEndpoint

            self._shared = SharedEndpoint(self._settings.max_message_bytes)
            self._tasks.start_soon(self._run_shared, self._shared)
        return self._shared

    async def wait_for_shared_room(self) -> None:
        if self._shared is not None:
            await self._shared.inbox.wait_for_room()

    def open(self, session: HttpSession, request_id: RequestId | None = None) -> None:
        limit = self._settings.max_sessions
        if sum(not other.closed.is_set() for other in self._sessions.values()) >= limit:
            text = f"no new session can be opened, because max_sessions ({limit}) are open"
            if not self._warned_of_limit:
                self._warned_of_limit = True
                log.warning(text)
            raise unavailable(text, request_id)
        self._sessions[session.id] = session
        self._tasks.start_soon(self._run_session, session)

    def find(self, session_id: str, kind: type[_Kind]) -> _Kind:
        session = self._sessions.get(session_id)
        if not isinstance(session, kind) or session.closed.is_set():
            raise HttpRefusal(404, "this session is unknown or has ended, so open a new one")
        return session

    @property
    def busy(self) -> bool:
        """Whether a request still runs, or an answer is still on its way."""
        return any(endpoint.busy for endpoint in self._endpoints())

    def end(self, reason: str) -> None:
        for endpoint in self._endpoints():
            endpoint.end(reason)

    def _endpoints(self) -> "list[HttpSession | SharedEndpoint]":
        return [*self._sessions.values(), *([self._shared] if self._shared else [])]

    async def _run_shared(self, shared: "SharedEndpoint") -> None:
        try:
            await self._serve_alone(shared, "")
        finally:
            self._shared = None
            shared.end("its connection to the server ended")

    async def _run_session(self, session: HttpSession) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._expire, session, tasks.cancel_scope)
                # Not the session's id: a shared store shows its keys to whoever runs it.
                await self._serve_alone(session, secrets.token_hex(16))
                tasks.cancel_scope.cancel()
        finally:
            del self._sessions[session.id]
            session.end("the session ended")

    async def _serve_alone(self, endpoint: Endpoint, scope: str) -> None:
        try:
            await self._serve(endpoint, scope)
        except Exception as error:  # one connection's fault must not end the others
            log.error("a connection ended on an internal error (%s)", type(error).__name__)

    async def _expire(self, session: HttpSession, serving: anyio.CancelScope) -> None:
        limit = self._settings.session_idle_seconds
        while not session.closed.is_set() and (left := limit - session.idle_seconds) > 0:
            with anyio.move_on_after(left):
                await session.closed.wait()
        session.close("the session expired")
        serving.deadline = anyio.current_time() + SHUTDOWN.relay  # it never ends if its server does not read
