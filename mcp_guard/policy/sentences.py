"""What the model reads when the guard answers in the server's place. For clips, see `notice`.

Each text fits the smallest cap, says whether the call ran, and says what to do next.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from mcp_guard.policy import utf8
from mcp_guard.policy.faults import Fault
from mcp_guard.policy.marks import mark
from mcp_guard.policy.notice import describe_cuts
from mcp_guard.policy.paths import abridge, jq_path
from mcp_guard.policy.shrink import Cut
from mcp_guard.wire import codec
from mcp_guard.wire.codec import OBJECT

_MAX_DETAIL_BYTES = 720
_STATE_LOST = "Whatever the server held in memory, such as a transaction or a login, is lost."


class Refusal(NamedTuple):
    cause: str
    """For the log: a few fixed words and numbers."""
    explanation: str

    def result(self) -> dict[str, object]:
        text = f"mcp-guard did not send this call to the server. {self.explanation}"
        return {"content": [{"type": "text", "text": text}], "isError": True}


_EDIT_IN_PLACE = (
    "Writing it would destroy the part that was cut. Change only the lines you mean to, or read it all first."
)
HOLDS_MARK = Refusal(
    "it holds a truncation mark",
    f"Its arguments hold the mark of a text that was cut short. {_EDIT_IN_PLACE}",
)
HOLDS_PREVIEW = Refusal(
    "it holds a clipped preview",
    f"Its arguments hold the partial preview of a clipped result. {_EDIT_IN_PLACE}",
)
MALFORMED = Refusal(
    "it is not strict JSON",
    "It holds a lone surrogate, invalid UTF-8, NaN, Infinity or extreme nesting, which servers cannot "
    "be trusted to read. Send it again without that.",
)
RESTARTED = Refusal(
    "the server was restarted",
    f"The server was restarted since the last call. {_STATE_LOST} "
    "If this call does not depend on that, send it again.",
)


def invalid(faults: Sequence[Fault]) -> Refusal:
    lines: list[str] = []
    room = _MAX_DETAIL_BYTES
    for fault in faults:
        line = _bounded(
            f"{abridge(jq_path(fault.path), 80) if fault.path else 'arguments'}: {fault.need}", 240
        )
        room -= len(line.encode()) + 1
        if room < 0:
            lines.append(f"and {len(faults) - len(lines)} more")
            break
        lines.append(line)
    cause = f"{len(faults)} invalid argument{'s' * (len(faults) > 1)}"
    return Refusal(cause, "\n".join(["Fix these arguments and call again:", *lines]))


def too_large(arguments: bytes, limit: int) -> Refusal:
    members = codec.members(arguments) if codec.kind(arguments) == OBJECT else {}
    largest = heapq.nlargest(3, members, key=lambda key: len(members[key]))
    fields = ", ".join(f"{_bounded(jq_path((key,)), 80)} ({len(members[key])} bytes)" for key in largest)
    return Refusal(
        f"{len(arguments)} bytes of arguments, over {limit}",
        f"Its arguments are {len(arguments)} bytes, and max_argument_bytes is {limit}. "
        + (f"The largest: {fields}. " if fields else "")
        + "Split the work into smaller calls, or ask the user to raise that setting.",
    )


def arguments_shrunk(cuts: Sequence[Cut]) -> bytes:
    text = (
        f" The arguments were over max_argument_bytes, and were cut before the call ran "
        f"({_bounded(describe_cuts(cuts, 3), 160)}). "
        "This result is for the shortened input: send the rest in another call."
    )
    return mark(sum(cut.lost_bytes for cut in cuts)) + text.encode()


def unanswered(reason: str, *, may_have_run: bool, state_lost: bool = False) -> str:
    """For a request that the server did not answer. `may_have_run` is about tool calls alone."""
    parts = [f"mcp-guard has no answer from the server: {_bounded(reason, 600)}."]
    if may_have_run:
        parts.append("The call may have run: check before you repeat a state-changing action.")
    if state_lost:
        parts.append(_STATE_LOST)
    return " ".join(parts)


def unreadable(reason: str) -> str:
    return f"mcp-guard could not pass this message on: {reason}."


def unknown_tool(name: str) -> str:
    return f"Unknown tool: {_bounded(name, 128)}"


DUPLICATE_ID = "mcp-guard did not pass this request on: another with the same id is still waiting."
SHUTTING_DOWN = "the guard is shutting down"
OWN_FAULT = "the guard itself failed on this message"


def _bounded(text: str, most_bytes: int) -> str:
    encoded = text.encode(errors="replace")
    return (
        encoded if len(encoded) <= most_bytes else encoded[: utf8.floor(encoded, most_bytes - 3)] + b"..."
    ).decode()
