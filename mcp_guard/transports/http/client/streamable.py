"""Streamable HTTP: each packet is a POST, whose reply is JSON or a stream of events.

The handshake era adds a session, a GET stream for what the server has to say unasked, and the
resuming of broken streams. The stateless era has none of these, and repeats parts of the body in headers.
"""

import re
from contextlib import suppress

import anyio
import httpx2
from anyio.abc import TaskGroup

from mcp_guard.transports.http.client.client import Client, read_body, read_refusal
from mcp_guard.transports.http.client.events import EVENT_STREAM, EventReader
from mcp_guard.transports.http.client.ledger import Exchange, Ledger
from mcp_guard.transports.http.client.problems import Expired, Problem, media_type, refusal
from mcp_guard.transports.http.client.routing import routing_headers
from mcp_guard.transports.http.param_headers import HEADER_MISMATCH
from mcp_guard.transports.http.tool_schemas import ToolSchemas
from mcp_guard.wire import codec, ids
from mcp_guard.wire.message import Message, Received
from mcp_guard.wire.parse import oversized, parse
from mcp_guard.wire.revisions import VERSION_KEY

_POST = {"accept": f"application/json, {EVENT_STREAM}", "content-type": "application/json"}
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30
_LONGEST_RETRY_SECONDS = 600
_RESUME_ATTEMPTS = 4
_LONGEST_SUBSCRIPTION_DELAY_SECONDS = 4
_PASSING = frozenset({408, 409, 429, 500, 502, 503, 504})
"""Statuses after which a stream is worth another try. 409 comes until the server sees the old stream gone."""
_SDK_NO_SESSION = re.compile(rb"No valid session ID|Session not found")
_ABOUT_THE_SESSION = re.compile(rb"session|not initialized", re.IGNORECASE)


class Streamable:
    def __init__(
        self, client: Client, ledger: Ledger, schemas: ToolSchemas, tasks: TaskGroup, limit: int
    ) -> None:
        self._client = client
        self._ledger = ledger
        self._tasks = tasks
        self._limit = limit
        self._schemas = schemas
        self._session: dict[str, str] = {}
        """The headers that the handshake gave."""
        self._stateless_revision: str | None = None
        """That of the last request, for the notifications, which do not name one."""
        self._listening = False
        self.confirmed = False
        """Whether the server has shown that it speaks this transport."""

    async def carry(self, exchange: Exchange) -> None:
        """Post a packet and deliver all that comes back. Raises Problem or Expired."""
        packet = exchange.packet
        if isinstance(packet, Message) and packet.is_request:
            revision = codec.get(packet.meta, VERSION_KEY) if packet.method != "initialize" else None
            self._stateless_revision = revision if isinstance(revision, str) else None
        if self._stateless_revision is None or not isinstance(packet, Message):
            await self._complete(
                exchange, _POST if exchange.method == "initialize" else _POST | self._session
            )
        elif exchange.method != ids.CANCELLED:  # closing the request's stream has said that
            await self._carry_stateless(exchange, packet, self._stateless_revision)

    async def end_session(self) -> None:
        if "mcp-session-id" in self._session:
            with suppress(Problem):
                async with self._client.request("DELETE", self._session):
                    pass

    async def _carry_stateless(self, exchange: Exchange, message: Message, revision: str) -> None:
        headers = _POST | await routing_headers(message, revision, self._schemas)
        try:
            await self._complete(exchange, headers, resumable=False)
        except Problem as problem:
            if exchange.subscribed:
                await self._subscribe_again(exchange, headers)
                return
            if exchange.method != "tools/call" or not _is_header_mismatch(problem):
                raise
            # The call did not run. Its schema may have changed, or have been listed too late for it.
            await self._schemas.refresh(message)
            corrected = _POST | await routing_headers(message, revision, self._schemas)
            if corrected == headers:
                raise
            await self._complete(exchange, corrected, resumable=False)

    async def _subscribe_again(self, exchange: Exchange, headers: dict[str, str]) -> None:
        """Until it is ended or refused. The Guard keeps the new acknowledgements from the client."""
        fruitless = 0
        while exchange.waiting:
            await anyio.sleep(min(_delay(None, fruitless), _LONGEST_SUBSCRIPTION_DELAY_SECONDS))
            began = anyio.current_time()
            try:
                await self._complete(exchange, headers, resumable=False)
            except Problem as problem:
                if problem.status is not None and problem.status not in _PASSING:
                    raise
            fruitless = 0 if anyio.current_time() - began > _LONGEST_DELAY_SECONDS else fruitless + 1

    async def _complete(self, exchange: Exchange, headers: dict[str, str], *, resumable: bool = True) -> None:
        """One POST, followed to its last answer."""
        events = EventReader(self._limit)
        try:
            await self._post(exchange, headers, events)
            problem = Problem("the server's reply ended without an answer")
        except Problem as broke:
            if not events.last_id:
                raise
            problem = broke
        if events.last_id and resumable:
            await self._follow(events, exchange)
        if exchange.waiting and exchange.unreadable is not None:
            raise Problem(f"the server's answer was dropped: {exchange.unreadable.reason}")
        if exchange.waiting:
            raise problem

    async def _post(self, exchange: Exchange, headers: dict[str, str], events: EventReader) -> None:
        async with self._client.request(
            "POST",
            headers,
            exchange.packet.raw,
            may_sign_in=bool(exchange.waiting),
            on_written=lambda: self._ledger.mark_written(exchange),
        ) as response:
            kind = media_type(response)
            if not response.is_success or (kind == "text/html" and exchange.waiting):
                detail = await read_refusal(response, self._limit)
                problem = refusal(response, detail, exchange.waiting)
                raise Expired if _has_expired(response, detail, problem, exchange) else problem
            self.confirmed = True
            if exchange.method == "initialize":
                session = response.headers.get("mcp-session-id")
                self._session = {"mcp-session-id": session} if session else {}
            elif exchange.method == "notifications/initialized" and not self._listening:
                self._listening = True
                self._tasks.start_soon(self._follow, EventReader(self._limit), None)
            if not exchange.waiting:
                exchange.linger()
                await read_body(response, self._limit)
            elif kind == EVENT_STREAM:
                await self._read(response, events, exchange)
            else:
                await self._ledger.inbox.wait_for_room()
                body = await read_body(response, self._limit)
                if body is None:
                    exchange.unreadable = oversized(b"", b"", self._limit)
                elif body.strip():
                    self._deliver(parse(body), exchange)

    async def _read(self, response: httpx2.Response, events: EventReader, exchange: Exchange | None) -> None:
        events.restart()
        async for chunk in response.aiter_bytes():
            for received in events.feed(chunk):
                self._deliver(received, exchange)
            await self._ledger.inbox.wait_for_room()

    def _deliver(self, received: Received, exchange: Exchange | None) -> None:
        if exchange and isinstance(received, Message) and received.is_response and received.id == exchange.id:
            if exchange.method == "tools/list":
                self._schemas.remember(received)
            elif exchange.method == "initialize":
                revision = codec.get(received.result, "protocolVersion")
                if isinstance(revision, str):
                    self._session["mcp-protocol-version"] = revision
        elif exchange and isinstance(received, Message) and exchange.method == ids.LISTEN:
            exchange.subscribed |= received.method == ids.ACKNOWLEDGED
            if ids.cancelled_id(received) == exchange.id:
                self._ledger.settle(exchange.id)
        self._ledger.deliver(received, exchange)

    async def _follow(self, events: EventReader, exchange: Exchange | None) -> None:
        """Get a stream again and again: a request's until it is answered, or the session's for good."""
        failures = fruitless = 0
        while exchange is None or (
            exchange.waiting and not exchange.unreadable and failures < _RESUME_ATTEMPTS
        ):
            if exchange is not None or fruitless or events.last_id:
                await anyio.sleep(_delay(events.retry_seconds, fruitless))
            position, began = events.last_id, anyio.current_time()
            headers = {"accept": EVENT_STREAM, **self._session}
            failures += 1
            with suppress(Problem):
                async with self._client.request(
                    "GET", {**headers, "last-event-id": position} if position else headers
                ) as response:
                    if response.is_success and media_type(response) == EVENT_STREAM:
                        failures = 0
                        await self._read(response, events, exchange)
                    elif response.status_code not in _PASSING:
                        return
            if events.last_id != position:
                fruitless = 0
            else:
                fruitless = 1 if anyio.current_time() - began > _LONGEST_DELAY_SECONDS else fruitless + 1


def _delay(asked_for: float | None, fruitless: int) -> float:
    """The server's own `retry`, but neither a tight loop nor a wait without end."""
    backoff = min(_FIRST_DELAY_SECONDS * 2.0 ** min(fruitless, 10), _LONGEST_DELAY_SECONDS)
    return backoff if asked_for is None else min(max(asked_for, backoff / 10), _LONGEST_RETRY_SECONDS)


def _is_header_mismatch(problem: Problem) -> bool:
    code = codec.get(problem.error.error, "code") if problem.error else None
    return problem.status == 400 and code == HEADER_MISMATCH


def _has_expired(response: httpx2.Response, body: bytes, problem: Problem, exchange: Exchange) -> bool:
    """The specification asks for 404, but many servers answer 400, as the SDKs' examples do."""
    if "mcp-session-id" not in response.request.headers or response.status_code not in (400, 404):
        return False
    if problem.error is not None and problem.error.id in exchange.waiting:
        # This may be the request's own outcome, so only the SDKs' very words show that it did not run.
        return _SDK_NO_SESSION.search(body) is not None
    return response.status_code == 404 or _ABOUT_THE_SESSION.search(body) is not None
