"""The transport of 2024-11-05: one stream carries all that the server says, and is the session."""

from mcp_guard.transports.http.server.exchange import HttpExchange
from mcp_guard.transports.http.server.response_stream import ResponseStream, event
from mcp_guard.transports.http.server.session import Session, answered_by, requests_in
from mcp_guard.wire.message import Failure, Packet, Received


class SseSession(Session):
    def __init__(self, exchange: HttpExchange) -> None:
        super().__init__()
        self._stream = ResponseStream(exchange, self._backlog)

    async def stream(self, post_path: str) -> None:
        self._stream.open_stream(f"event: endpoint\ndata: {post_path}?session_id={self.id}\n\n".encode())
        try:
            await self._deliver_stream(self._stream)
        finally:
            self.close()

    async def post(self, exchange: HttpExchange, received: Received) -> None:
        self._running.update(dict.fromkeys(requests_in(received), self._stream))
        self._admit(received)
        # An error that has an id goes on the stream: after an HTTP error, the Python client sends no more.
        if isinstance(received, Failure) and received.id is None:
            raise exchange.refusal_of(received)
        await exchange.reply(202)

    def send(self, packet: Packet) -> None:
        for request_id in answered_by(packet):
            self._running.pop(request_id, None)
        self._stream.put(event(packet))
