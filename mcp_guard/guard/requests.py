"""A client's request, from its arrival to its one answer."""

from dataclasses import dataclass, field
from enum import Enum, auto

from mcp_guard.clipping.call import Call
from mcp_guard.wire.ids import LISTEN
from mcp_guard.wire.message import Batch, Message, RequestId


class Stage(Enum):
    QUEUED = auto()
    """The upstream has not seen it."""
    SENT = auto()
    FINISHING = auto()
    """Its answer is being made, and the upstream no longer matters."""


@dataclass(slots=True)
class BatchAnswer:
    """Gathers the answers to one batch, which go back together."""

    open: int = 1
    """Requests still to settle, and one more for as long as the batch is being read."""
    answers: list[Message] = field(default_factory=list)
    source: Batch | None = None
    """The upstream's own batch of answers, to pass on as it came if nothing changed."""

    def settle(self, answer: Message | None) -> Batch | None:
        self.open -= 1
        if answer is not None:
            self.answers.append(answer)
        if self.open or not self.answers:
            return None
        if self.source is not None and set(self.source.elements) == set(self.answers):
            return self.source
        return Batch.of(self.answers)


@dataclass(slots=True, eq=False)
class Request:
    id: RequestId
    method: str
    message: Message
    started: float
    batch: BatchAnswer | None
    stage: Stage = Stage.QUEUED
    call: Call | None = None
    """Set if the answer may hold tool output."""
    repaired: bool = False
    retried: bool = False
    acknowledged: bool = False
    """For a subscription: whether the client has had the server's acknowledgement."""

    @property
    def is_tool_call(self) -> bool:
        return self.method == "tools/call"

    @property
    def is_subscription(self) -> bool:
        return self.method == LISTEN
