"""Decide on a call's arguments: validate, repair and bound.

The same arguments always get the same verdict, as a retry after `input_required` needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mcp_guard.arguments import refusals
from mcp_guard.arguments.refusals import Refusal
from mcp_guard.arguments.repair import distinct_members, repair
from mcp_guard.clipping.call import Call
from mcp_guard.clipping.shrink import Cut, shrink
from mcp_guard.config.settings import ToolSettings
from mcp_guard.tools.faults import Fault, Grade
from mcp_guard.tools.schemas import Schema
from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, STRING, Json, Raw
from mcp_guard.wire.container import after_value


@dataclass(frozen=True, slots=True)
class Rewrite:
    arguments: bytes
    repaired: bool
    cuts: Sequence[Cut] = ()


def check_arguments(call: Call, *, trust_schema: bool = True) -> Refusal | Rewrite | None:
    """Refuse a call, rewrite it, or give None to let it go. An untrusted schema may only repair."""
    sent, tool, limits = call.arguments, call.tool, call.limits
    arguments = b"{}" if sent is None else codec.compact(sent)
    if arguments == b"null":
        arguments = b"{}"
    mode = limits.oversized_arguments
    oversized = len(arguments) > limits.max_argument_bytes
    if oversized and (mode == "reject" or (mode == "auto" and not tool.read_only) or call.is_from_program):
        return refusals.too_large(arguments, limits.max_argument_bytes)

    repaired = None
    schema = None if limits.validation == "off" else tool.input
    if schema is not None and (faults := _refusable(schema, arguments, limits)):
        if limits.validation == "repair" and sent is not None:
            repaired = repair(codec.minify(sent), faults, schema)
        if repaired is not None:
            arguments = codec.compact(repaired)
        elif trust_schema:
            return refusals.invalid(faults)

    if len(arguments) <= limits.max_argument_bytes:
        return None if repaired is None else Rewrite(repaired, repaired=True)
    shrunk = shrink(arguments, limits.max_argument_bytes, tool.input.required if tool.input else ())
    breaks_schema = schema is not None and trust_schema and _refusable(schema, shrunk.json, limits)
    if breaks_schema or _drops_duplicate(arguments, shrunk.json):
        return refusals.too_large(arguments, limits.max_argument_bytes)
    return Rewrite(shrunk.json, repaired is not None, shrunk.cuts)


def _drops_duplicate(whole: Json, shrunk: Json) -> bool:
    """Whether an object that was cut may have a key twice. One that is kept whole or left out loses none."""
    if len(shrunk) in (len(whole), len(b"{}")) or codec.kind(shrunk) == STRING:
        return False
    if codec.kind(shrunk) == ARRAY:  # no other item is ever cut
        return _drops_duplicate(_first_item(whole), _first_item(shrunk))
    try:
        members = distinct_members(whole)
    except KeyError:
        return True
    return any(_drops_duplicate(members[key], kept) for key, kept in codec.members(shrunk).items())


def _first_item(array: Json) -> Raw:
    text = memoryview(array)
    return Raw(text[1 : after_value(text, 1)])


def _refusable(schema: Schema, arguments: bytes, limits: ToolSettings) -> list[Fault]:
    """The faults, worst first, if any of them is bad enough to refuse the call for."""
    faults = schema.faults(arguments)
    threshold = Grade.TOLERATED if limits.validation == "strict" else Grade.SERIOUS
    if not faults or all(fault.grade < threshold for fault in faults):
        return []
    return sorted((fault for fault in faults if fault.grade > Grade.DOUBTFUL), key=lambda fault: -fault.grade)
