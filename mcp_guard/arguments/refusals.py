"""What the model reads when the guard refuses a call.

Each text fits the smallest cap, says whether the call ran, and says what to do next.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from mcp_guard.rpc.errors import STATE_LOST
from mcp_guard.tools.faults import Fault
from mcp_guard.wire import codec
from mcp_guard.wire.text import abridge, abridge_bytes, jq_path

_MAX_DETAIL_BYTES = 720
_IF_MEANT = (
    "If it is to replace the original, the rest would be lost: edit in place, or read it all first. "
    "If it only quotes the original, or is meant to be partial, repeat the very same call and it will run."
)


class Refusal(NamedTuple):
    cause: str
    """For the log: a few fixed words and numbers."""
    explanation: str
    may_repeat: bool = False
    """Whether the very same call passes when it is sent again."""

    @property
    def text(self) -> str:
        return f"mcp-guard did not send this call to the server. {self.explanation}"

    def result(self) -> dict[str, object]:
        return {"content": [{"type": "text", "text": self.text}], "isError": True}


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
    members = codec.get_members({"arguments": codec.Raw(arguments)}, "arguments")
    largest = heapq.nlargest(3, members, key=lambda key: len(members[key]))
    fields = ", ".join(f"{abridge_bytes(jq_path((key,)), 80)} ({len(members[key])} bytes)" for key in largest)
    return Refusal(
        f"{len(arguments)} bytes of arguments, over {limit}",
        f"Its arguments are {len(arguments)} bytes, and max_argument_bytes is {limit}. "
        + (f"The largest: {fields}. " if fields else "")
        + "Split the work into smaller calls, or ask the user to raise that setting.",
    )


def replaces_original(size: int, original_size: int, *, has_mark: bool) -> Refusal:
    return Refusal(
        f"it would replace {original_size} bytes with a partial copy of {size}",
        f"It would replace an original of {original_size} bytes with {size} bytes made from the part of it "
        "that you were shown, and so destroy the rest. Sending it again will not help. Change the original "
        "in place with an edit, or write somewhere else, or first read all of it, in order and to its end"
        + (", and leave out the [mcp-guard: ...] marks." if has_mark else "."),
    )


def looks_partial(size: int, original_size: int, *, has_mark: bool) -> Refusal:
    evidence = "holds the mark of a cut in" if has_mark else "looks like a partial copy of"
    return Refusal(
        f"{size} bytes of it may be a partial copy of {original_size}",
        f"A value of {size} bytes {evidence} a clipped result of {original_size} bytes. {_IF_MEANT}",
        may_repeat=True,
    )


def holds_mark(size: int) -> Refusal:
    return Refusal(
        "it holds the mark of a cut",
        f"A value of {size} bytes holds an [mcp-guard: ...] mark, with the size of a cut. {_IF_MEANT}",
        may_repeat=True,
    )
