"""The client's open requests. Each is answered once, unless the client cancels it first."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_guard.guard.actions import ToClient
from mcp_guard.guard.own_faults import describe
from mcp_guard.hub.actions import Action
from mcp_guard.wire import ids
from mcp_guard.wire.message import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    Batch,
    Message,
    RequestId,
    error_response,
    response,
)

_log = logging.getLogger("mcp_guard")

_QUOTED_CHARACTERS = 200


def quoted(value: object) -> str:
    """Part of a request, short enough to repeat in an error."""
    return repr(value)[:_QUOTED_CHARACTERS]


@dataclass
class BatchReply:
    """The answers to one batch, which leave together."""

    unsettled: int
    answers: list[Message] = field(default_factory=list)


class Exchange:
    __slots__ = ("_batch", "_table", "is_open", "on_cancel", "request")

    def __init__(self, request: Message, table: "Exchanges", batch: BatchReply | None) -> None:
        self.request = request
        self.is_open = True
        self.on_cancel: list[Callable[[Message], None]] = []
        """Each is given the client's notification."""
        self._table = table
        self._batch = batch

    def attempt(self, step: Callable[[], object]) -> None:
        """Take the next step, if the client still waits. A bug in it costs only this request."""
        if not self.is_open:
            return
        try:
            step()
        except Exception as error:
            _log.error("routing %s failed: %s", quoted(self.request.method), describe(error))
            self.fail(INTERNAL_ERROR, "mcp-guard failed while routing this request. It may have run.")

    def answer(self, answer: Message) -> None:
        request_id = self.request.id
        assert request_id is not None
        self._close(answer if answer.id == request_id else ids.with_id(answer, request_id))

    def succeed(self, result: object) -> None:
        self._close(response(self.request.id, result))

    def fail(self, code: int, text: str, data: object = None) -> None:
        self._close(error_response(self.request.id, code, text, data))

    def cancel(self, notification: Message) -> None:
        for cancel in self.on_cancel:
            cancel(notification)
        self._close(None)

    def _close(self, answer: Message | None) -> None:
        if self.is_open:
            self.is_open = False
            self.on_cancel.clear()  # they refer back to this exchange, which would keep its request alive
            del self._table.open[self.request.id]
            self._table.settle(answer, self._batch)


class Exchanges:
    def __init__(self, actions: list[Action]) -> None:
        self._actions = actions
        self.open: dict[RequestId | None, Exchange] = {}

    def begin(self, request: Message, batch: BatchReply | None) -> Exchange | None:
        if request.id in self.open:
            text = "This id belongs to a request that is still running."
            self.settle(error_response(request.id, INVALID_REQUEST, text), batch)
            return None
        exchange = self.open[request.id] = Exchange(request, self, batch)
        return exchange

    def settle(self, answer: Message | None, batch: BatchReply | None) -> None:
        """Call it once for each message of the client, with None if that gets no answer."""
        if batch is None:
            if answer is not None:
                self._actions.append(ToClient(answer))
            return
        if answer is not None:
            batch.answers.append(answer)
        batch.unsettled -= 1
        if batch.answers and not batch.unsettled:
            self._actions.append(ToClient(Batch.of(batch.answers)))
