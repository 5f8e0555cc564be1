"""What the Guard asks its relay to do. Some are answered later, by a call to the Guard."""

from dataclasses import dataclass

from mcp_guard.clipping.call import Call
from mcp_guard.guard.record import CallRecord
from mcp_guard.guard.requests import Request
from mcp_guard.wire.message import Message, Packet


@dataclass(slots=True)
class ToClient:
    packet: Packet


@dataclass(slots=True)
class ToUpstream:
    packet: Packet


@dataclass(slots=True)
class Cap:
    """Run `cap_output`, which may be slow and may store an original. Answered by `Guard.capped`."""

    message: Message
    method: str
    call: Call
    request: Request | None
    clip_id: str | None
    """The id to store under, where a task gives the same result again and again."""


@dataclass(slots=True)
class Retrieve:
    """Run the retrieval tool. Answered by `Guard.retrieved`."""

    request: Request
    arguments: bytes


@dataclass(slots=True)
class Connect:
    """Open the upstream after a pause. Answered by `Guard.connected` or `Guard.lost`."""

    delay: float


@dataclass(slots=True)
class Disconnect:
    """Give up on the upstream. Answered by `Guard.lost`."""

    reason: str


@dataclass(slots=True)
class Wake:
    """Call `Guard.wake` with the token after this long."""

    seconds: float
    token: str


@dataclass(slots=True)
class Log:
    line: str
    """Names and numbers, never content."""
    repetitive: bool = False
    """Whether a peer can cause this at any rate."""


@dataclass(slots=True)
class Report:
    record: CallRecord


Action = ToClient | ToUpstream | Cap | Retrieve | Connect | Disconnect | Wake | Log | Report
