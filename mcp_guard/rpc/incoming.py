"""The client's open requests. Every answer leaves through this table, so each request gets exactly one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from mcp_guard.rpc import errors
from mcp_guard.wire.message import Batch, Failure, Message, Packet, RequestId


@dataclass(slots=True)
class ToClient:
    packet: Packet


@dataclass(slots=True)
class BatchAnswers:
    """Gathers the answers to one batch, which go back together."""

    unsettled: int = 1
    """Its open requests, and one more for as long as the batch is being read."""
    answers: list[Message] = field(default_factory=list)
    source: Batch | None = None
    """The upstream's own batch of answers, to pass on as it came if nothing changed."""

    def settle(self, answer: Message | None) -> Batch | None:
        """Count one request as closed. Returns the whole batch after the last."""
        self.unsettled -= 1
        if answer is not None:
            self.answers.append(answer)
        if self.unsettled or not self.answers:
            return None
        if self.source is not None and set(self.source.elements) == set(self.answers):
            return self.source
        return Batch.of(self.answers)


@dataclass(slots=True, eq=False)
class OpenRequest:
    message: Message
    batch: BatchAnswers | None = field(init=False)

    @property
    def is_tool_call(self) -> bool:
        return self.message.method == "tools/call"


R = TypeVar("R", bound=OpenRequest)


class OpenRequests(Generic[R]):
    def __init__(self, emit: Callable[[ToClient], None]) -> None:
        self.open: dict[RequestId | None, R] = {}
        self._emit = emit
        self._batch: BatchAnswers | None = None

    @contextmanager
    def batch(self) -> Iterator[BatchAnswers]:
        """Answer as one batch all that is admitted or rejected inside this block."""
        batch = self._batch = BatchAnswers()
        try:
            yield batch
        finally:
            self._batch = None
            self._deliver(None, batch)

    def admit(self, request: R) -> bool:
        """Open a request. If another has its id, answer it with an error and return False."""
        batch = request.batch = self._batch
        if batch is not None:
            batch.unsettled += 1
        if self.open.setdefault(request.message.id, request) is request:
            return True
        self._deliver(errors.duplicate_id(request.message.id), batch)
        return False

    def reject(self, failure: Failure) -> None:
        """Answer what could not be read, but never under the id of an open request."""
        if self._batch is not None:
            self._batch.unsettled += 1
        if failure.id in self.open:
            failure = replace(failure, id=None)
        self._deliver(errors.unreadable(failure), self._batch)

    def is_open(self, request: R) -> bool:
        return self.open.get(request.message.id) is request

    def answer(self, request: R, answer: Message | None) -> None:
        """Close a request, with None if it was cancelled. One that is already closed gets nothing more."""
        if self.open.get(request.message.id) is request:
            del self.open[request.message.id]
            self._deliver(answer, request.batch)

    def _deliver(self, answer: Message | None, batch: BatchAnswers | None) -> None:
        packet = answer if batch is None else batch.settle(answer)
        if packet is not None:
            self._emit(ToClient(packet))
