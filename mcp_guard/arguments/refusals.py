"""What the model reads when the guard refuses a call.

Each text fits the smallest cap, says whether the call ran, and says what to do next.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from mcp_guard.rpc.errors import STATE_LOST
from mcp_guard.tools.faults import Fault
from mcp_guard.wire import codec
from mcp_guard.wire.codec import OBJECT
from mcp_guard.wire.text import abridge, abridge_bytes, jq_path

_MAX_DETAIL_BYTES = 720


class Refusal(NamedTuple):
    cause: str
    """For the log: a few fixed words and numbers."""
    explanation: str

    @property
    def text(self) -> str:
        return f"mcp-guard did not send this call to the server. {self.explanation}"

    def result(self) -> dict[str, object]:
        return {"content": [{"type": "text", "text": self.text}], "isError": True}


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
    f"The server was restarted since the last call. {STATE_LOST} "
    "If this call does not depend on that, send it again.",
)


def invalid(faults: Sequence[Fault]) -> Refusal:
    lines: list[str] = []
    room = _MAX_DETAIL_BYTES
    for fault in faults:
        line = abridge_bytes(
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
    fields = ", ".join(f"{abridge_bytes(jq_path((key,)), 80)} ({len(members[key])} bytes)" for key in largest)
    return Refusal(
        f"{len(arguments)} bytes of arguments, over {limit}",
        f"Its arguments are {len(arguments)} bytes, and max_argument_bytes is {limit}. "
        + (f"The largest: {fields}. " if fields else "")
        + "Split the work into smaller calls, or ask the user to raise that setting.",
    )
