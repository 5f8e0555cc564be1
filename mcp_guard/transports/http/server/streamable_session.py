"""Streamable HTTP up to 2025-11-25: each POST has its own response, and a GET stream is optional."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES
from mcp_guard.transports.http.server.exchange import HttpExchange, HttpRefusal
from mcp_guard.transports.http.server.response_stream import ResponseStream, event
from mcp_guard.transports.http.server.session import Session, answered_by, requests_in
from mcp_guard.wire import ids
from mcp_guard.wire.message import Failure, Message, Packet, Received, RequestId, elements

SESSION_HEADER = "mcp-session-id"

_UNRELATED_TO_CALLS = ("/list_changed", "/updated")


class StreamableSession(Session):
    def __init__(self) -> None:
        super().__init__()
        self._unanswered: dict[ResponseStream, int] = {}
        self._by_progress_token: dict[RequestId, ResponseStream] = {}
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        self._opening: HttpExchange | None = None

    async def initialize(self, exchange: HttpExchange, request: Message) -> None:
        """The session lasts only if this succeeds while its client is still there."""
        self._opening = exchange
        exchange.reply_headers[SESSION_HEADER] = self.id
        try:
            await self.post(exchange, request)
        finally:
            if self._opening is not None:
                self.close()

    async def stream(self, exchange: HttpExchange) -> None:
        stream = ResponseStream(exchange, self._backlog)
        stream.open_stream()
        self._release_held(stream)
        await self._deliver_stream(stream)

    async def post(self, exchange: HttpExchange, received: Received) -> None:
        if request_ids := requests_in(received):
            await self._ask(exchange, received, request_ids)
            return
        failures = [part for part in elements(received) if isinstance(part, Failure)]
        # The server may be waiting for an answer that was lost, so it hears of that.
        if not isinstance(received, Failure) or (received.id is not None and not received.is_request):
            self._admit(received)
        if failures:
            raise exchange.refusal_of(failures[0])
        await exchange.reply(202)

    def send(self, packet: Packet) -> None:
        outlet = None
        for request_id in answered_by(packet):
            if request_id in self._running:
                outlet = self._settle(request_id)  # the same for all: a batch is answered by one batch
        if outlet is None:
            for part in elements(packet):
                if isinstance(part, Message) and not part.is_response:
                    self._tell(part)
        elif outlet in self._unanswered:
            outlet.put(event(packet))
        else:
            if self._opening is not None and isinstance(packet, Message) and packet.is_error:
                self._opening.reply_headers.pop(SESSION_HEADER, None)  # or a retry would name this session
            else:
                self._opening = None
            outlet.answer(packet)

    async def _ask(self, exchange: HttpExchange, received: Received, request_ids: list[RequestId]) -> None:
        for request_id in request_ids:
            if request_id in self._running:
                raise HttpRefusal(400, "a request with this id is still running", request_id=request_id)
        outlet = ResponseStream(exchange, self._backlog)
        self._running.update(dict.fromkeys(request_ids, outlet))
        self._unanswered[outlet] = len(set(request_ids))
        token = ids.progress_token(received) if isinstance(received, Message) else None
        if token is not None:
            self._by_progress_token[token] = outlet
        self._release_held(outlet)
        self._admit(received)
        try:
            await outlet.deliver()
        finally:
            if token is not None:
                self._by_progress_token.pop(token, None)

    def _settle(self, request_id: RequestId) -> ResponseStream:
        outlet = self._running.pop(request_id)
        self._unanswered[outlet] -= 1
        if not self._unanswered[outlet]:
            del self._unanswered[outlet]
        return outlet

    def _cancel(self, request_id: RequestId) -> None:
        if request_id in self._running and (outlet := self._settle(request_id)) not in self._unanswered:
            outlet.finish()

    def _tell(self, message: Message) -> None:
        """Send a request or a notification on the best response that is open, or on the next one."""
        for outlet in self._outlets_for(message):
            if outlet.takes_events:
                outlet.put(event(message))
                return
        self._held.append(event(message))
        self._held_bytes += len(self._held[-1])
        while self._held_bytes > HIGH_WATER_BYTES and len(self._held) > 1:
            self._held_bytes -= len(self._held.popleft())

    def _outlets_for(self, message: Message) -> Iterator[ResponseStream]:
        if message.origin in self._running:
            yield self._running[message.origin]
        if not message.is_request and (token := ids.progress_token(message)) in self._by_progress_token:
            yield self._by_progress_token[token]
        # A server on stdio does not say which call it speaks of. On a call's own response, what it
        # says during the call arrives before the answer, as it would have without us.
        calls, streams = reversed(self._unanswered), reversed(self._streams)
        unrelated = (message.method or "").endswith(_UNRELATED_TO_CALLS)
        yield from chain(streams, calls) if unrelated else chain(calls, streams)

    def _release_held(self, outlet: ResponseStream) -> None:
        if self._held and outlet.takes_events:
            outlet.put(b"".join(self._held))
            self._held.clear()
            self._held_bytes = 0
