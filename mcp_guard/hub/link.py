"""One server as the hub sees it: what was sent to it, and what waits for it.

A request of the client keeps its id on the way to the server, so that the answer can go back as the
bytes that came. Whatever the server does, no more than a fixed amount is kept for it.
"""

import itertools
from collections.abc import Callable, Hashable

from mcp_guard.hub.actions import Action, ToServer
from mcp_guard.hub.exchanges import Exchange
from mcp_guard.wire import codec, ids
from mcp_guard.wire.codec import Members
from mcp_guard.wire.message import INTERNAL_ERROR, Message, RequestId, error_response, notification, request

OnAnswer = Callable[[Message], None]

MAX_HELD_BYTES = 16 << 20
"""Of requests that wait for a server to start."""

MAX_SENT_WHILE_STALLED = 1000
"""Answers and notifications still go to a server that has stopped reading, but only so many."""

_REQUEST_OVERHEAD_BYTES = 1024
_REASON_BYTES = 800


def reason_of(error: Message) -> str:
    """A server's error, short enough to fit any cap inside an error of our own."""
    return str(codec.get(error.error, "message")).encode()[:_REASON_BYTES].decode(errors="ignore")


class Link:
    def __init__(self, name: str, prefix: str, actions: list[Action]) -> None:
        self.name = name
        self.prefix = prefix
        self.greeting: Members | None = None
        """The result of its `initialize`."""
        self.failure: str | None = None
        """Why it could not be initialized, until it is tried again."""
        self.is_open = False
        """Whether the handshake is over, so that it takes requests."""
        self.is_tardy = False
        """Whether a listing has waited for its start in vain, so that no other does."""
        self.owed_bytes = 0
        """The size of the requests that it never answered: a measure of how stuck it may be."""
        self._actions = actions
        self._own_ids = (f"mcp-guard-hub-{number}" for number in itertools.count(1))
        self._pending: dict[RequestId | None, tuple[OnAnswer, int]] = {}
        self._held: dict[Hashable, tuple[Callable[[], None], int]] = {}
        self._held_bytes = 0
        self._sent_while_stalled: int | None = None

    @property
    def is_idle(self) -> bool:
        return not self._pending

    def offers(self, capability: str) -> bool:
        """`capability` may be a path, such as "resources.subscribe"."""
        *parents, last = f"capabilities.{capability}".split(".")
        members = self.greeting or {}
        for parent in parents:
            members = codec.get_members(members, parent)
        return codec.get(members, last) not in (None, False)

    def set_stalled(self, stalled: bool) -> None:
        self._sent_while_stalled = 0 if stalled else None

    def send(self, message: Message) -> None:
        """For a notification or an answer."""
        if self._sent_while_stalled is not None:
            self._sent_while_stalled += 1
            if self._sent_while_stalled > MAX_SENT_WHILE_STALLED:
                return
        self._actions.append(ToServer(self.name, message))

    def ask(self, method: str, params: object, on_answer: OnAnswer) -> RequestId | None:
        """Make a request of the hub's own."""
        return self._request(request(next(self._own_ids), method, params), on_answer)

    def forward(self, exchange: Exchange, message: Message, on_answer: OnAnswer) -> RequestId | None:
        """Pass on a request of the client."""
        sent_id = self._request(message, lambda answer: exchange.attempt(lambda: on_answer(answer)))
        exchange.on_cancel.append(lambda cancellation: self.cancel(sent_id, cancellation))
        return sent_id

    def cancel(self, sent_id: RequestId | None, cancellation: Message | None = None) -> None:
        if sent_id is not None and sent_id in self._pending:
            del self._pending[sent_id]
            self.send(ids.with_cancelled_id(cancellation or notification(ids.CANCELLED), sent_id))

    def take_answer(self, answer: Message) -> None:
        """An answer that is late, repeated or for no request is dropped."""
        if pending := self._pending.pop(answer.id, None):
            on_answer, size = pending
            self.owed_bytes -= size
            on_answer(answer)

    def hold(self, key: Hashable, step: Callable[[], None], size: int = 0) -> None:
        """Keep a step until the handshake has ended, well or badly."""
        self._held[key] = step, size
        self._held_bytes += size

    def hold_request(self, exchange: Exchange, step: Callable[[], None]) -> None:
        if self._held_bytes > MAX_HELD_BYTES:
            exchange.fail(INTERNAL_ERROR, self._not_sent("is still starting"))
            return
        size = len(exchange.request.raw) + _REQUEST_OVERHEAD_BYTES
        self.hold(exchange, lambda: exchange.attempt(step), size)
        exchange.on_cancel.append(lambda _: self._forget(exchange))

    def release(self) -> None:
        held, self._held, self._held_bytes = self._held, {}, 0
        for step, _ in held.values():
            step()

    def _forget(self, key: Hashable) -> None:
        if held := self._held.pop(key, None):
            self._held_bytes -= held[1]

    def _request(self, message: Message, on_answer: OnAnswer) -> RequestId | None:
        if self._sent_while_stalled is not None:
            on_answer(error_response(message.id, INTERNAL_ERROR, self._not_sent("has stopped reading")))
            return None
        while message.id in self._pending:  # the client may be a hub too, with ids like ours
            message = ids.with_id(message, next(self._own_ids))
        self._pending[message.id] = on_answer, len(message.raw)
        self.owed_bytes += len(message.raw)
        self._actions.append(ToServer(self.name, message))
        return message.id

    def _not_sent(self, state: str) -> str:
        return f"The server {self.name!r} {state}, and too much waits for it. This request was not sent."
