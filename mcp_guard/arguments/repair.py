"""Decode strings that hold the JSON of the value a schema asks for. Nothing else is changed."""

import json
from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal

from mcp_guard.tools.faults import Fault, Grade
from mcp_guard.tools.schemas import Schema
from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, STRING, Json, Raw
from mcp_guard.wire.text import Path

_MOST_ROUNDS = 4
"""A decoded value may hold encoded values of its own."""


def repair(arguments: bytes, faults: list[Fault], schema: Schema) -> bytes | None:
    """Arguments that pass, or None if decoding does not get there."""
    try:
        for _ in range(_MOST_ROUNDS):
            paths = {fault.path for fault in faults if fault.grade is Grade.SERIOUS and fault.maybe_encoded}
            if not paths or has_duplicate_keys(arguments):
                return None
            arguments = bytes(_decode_at(arguments, paths))
            faults = schema.faults(arguments)
            if all(fault.grade is not Grade.SERIOUS for fault in faults):
                return arguments
    except (*codec.UNREADABLE, LookupError, ArithmeticError):
        pass
    return None


def has_duplicate_keys(document: bytes) -> bool:
    """Rewriting such a document would drop one of them, and arguments are never cleaned."""
    found = False

    def check(pairs: list[tuple[str, object]]) -> None:
        nonlocal found
        found = found or len(dict(pairs)) < len(pairs)

    json.loads(document, object_pairs_hook=check, parse_int=str, parse_float=str)
    return found


def _decode_at(value: Json, paths: Collection[Path]) -> Json:
    if () in paths:
        return _decode(value)
    below: dict[str | int, list[Path]] = defaultdict(list)
    for path in paths:
        below[path[0]].append(path[1:])
    if codec.kind(value) == ARRAY:
        items = codec.items(value)
        for index, rest in below.items():
            items[int(index)] = Raw(_decode_at(items[int(index)], rest))
        return codec.dumps(items)
    members = codec.members(value)
    for key, rest in below.items():
        members[str(key)] = Raw(_decode_at(members[str(key)], rest))
    return codec.dumps(members)


def _decode(string: Json) -> bytes:
    decoded = codec.minify(codec.unquote(string))
    if decoded == b"null" or codec.kind(decoded) == STRING:
        raise ValueError("not a number, boolean, list or object")
    json.loads(decoded, parse_int=_check_number, parse_float=_check_number)
    return decoded


def _check_number(literal: str) -> None:
    if Decimal(repr(float(literal))) != Decimal(literal):
        raise ValueError("a double would change this number")
