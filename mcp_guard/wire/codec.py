"""The JSON codec. Nothing outside `wire` imports a JSON library for messages.

A `Raw` is a slice of a document that was checked but not decoded. Working on slices keeps every
number exact, and costs nothing for the parts that nobody looks at.
"""

import io
import re
from contextlib import suppress
from typing import Any

import msgspec
import orjson
from msgspec import Raw

__all__ = ["Raw"]

Json = bytes | Raw
"""The text of one valid JSON value, with no white space around it."""

Members = dict[str, Raw]

UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)
"""What the readers here raise for text that is not JSON, or not of the shape asked for."""

OBJECT, ARRAY, STRING = b'{["'

members = msgspec.json.Decoder(Members).decode
items = msgspec.json.Decoder(list[Raw]).decode
objects = msgspec.json.Decoder(list[Members]).decode
envelope = msgspec.json.Decoder(dict[str, Members | list[Raw] | str | int | float | bool | None]).decode
dumps = msgspec.json.Encoder().encode

loads = msgspec.json.Decoder().decode
"""Integers stay exact, but decimals become doubles: for looking at a value."""

loads_exact = msgspec.json.Decoder(float_hook=Raw).decode
"""Decimals stay `Raw`: for a value that will be written again."""

_CHUNK_BYTES = 1 << 18
# Between two characters: at an escape that is not half of a pair, or well clear of any escape.
_CHARACTER_START = re.compile(rb"(?<!\\)\\(?!u[dD][c-fC-F])|(?<=[^\\]{6})[^\x80-\xbf]")
_NEEDLESS_ESCAPE = re.compile(rb"\\[u/]")
_RUN_BYTES = 1 << 16
_NOT_SPACE = re.compile(rb"\S")
_COMMA = re.compile(rb",")
_BETWEEN_ITEMS = {
    b"{": re.compile(rb",(?<=\},)(?=\s*\{)"),
    b"[": re.compile(rb",(?<=\],)(?=\s*\[)"),
    b'"': re.compile(rb',(?<=",)(?=\s*")'),
}


def kind(value: Json) -> int:
    """The first byte, to compare with OBJECT, ARRAY and STRING."""
    return memoryview(value)[0]


def get(parent: Members, key: str) -> Any:
    """One member, decoded, or None."""
    value = parent.get(key)
    try:
        return None if value is None else loads(value)
    except UNREADABLE:  # a number past a double's range
        return None


def get_members(parent: Members, key: str) -> Members:
    """The members of one member, or none if it is not an object."""
    value = parent.get(key)
    return members(value) if value is not None and kind(value) == OBJECT else {}


def leading_items(array: Json, most_bytes: int) -> tuple[list[Raw], int]:
    """An array's first items, minified and more than `most_bytes` of them, and the count of all.

    The rest are only counted, a run at a time, as a `Raw` can be thirty times a tiny item's size.
    """
    inside = memoryview(array)[1:-1]
    opening = _NOT_SPACE.search(inside)
    between = _BETWEEN_ITEMS.get(opening[0] if opening else b"", _COMMA)
    leading: list[Raw] = []
    total = start = 0
    in_runs = True
    while start <= len(inside):
        window = (inside, start + _RUN_BYTES, start + 2 * _RUN_BYTES)
        comma = (between.search(*window) or _COMMA.search(*window)) if in_runs else None
        end = comma.start() if comma else len(inside)
        run = b"".join((b"[", inside[start:end], b"]" if comma else memoryview(array)[-1:]))
        try:
            if most_bytes >= 0:
                run = minify(run)
                leading += items(run)
                most_bytes -= len(run) - 1
                count = len(leading) - total
            else:
                count = _count_items(run)
        except msgspec.DecodeError:
            if comma is None:
                raise
            in_runs = False  # that comma was inside an item
            continue
        if not count and (start or comma):
            raise msgspec.DecodeError("a comma with no item beside it")
        total, start = total + count, end + 1
    return leading, total


def _count_items(array: bytes) -> int:
    if b'"' in array or b"{" in array or array.rfind(b"[") > 0:
        return len(items(array))
    return 0 if (numbers := minify(array)) == b"[]" else numbers.count(b",") + 1


def raw(value: object) -> Raw:
    return Raw(dumps(value))


def minify(document: Json) -> bytes:
    """Check a document and drop the white space between its tokens."""
    return msgspec.json.format(document, indent=-1)


def compact(value: Json) -> bytes:
    """The form in which a client shows a value: minified, with no escape that it can do without."""
    minified = minify(value)
    if b"\\" in minified and _NEEDLESS_ESCAPE.search(minified):
        with suppress(msgspec.ValidationError):  # an integer of thousands of digits
            return dumps(loads_exact(minified))
    return minified


def quote(text: bytes) -> bytes:
    """UTF-8 text as a JSON string."""
    return orjson.dumps(text.decode())


def unquote(string: Json) -> bytes:
    """A JSON string as UTF-8 text. Done in chunks, as a `str` can take four bytes a character."""
    if len(string) <= _CHUNK_BYTES:
        whole: str = loads(string)
        return whole.encode()
    inside = memoryview(string)[1:-1]
    text = io.BytesIO(bytes(len(inside)))  # sized once: the text is never longer than its JSON
    start = 0
    while start < len(inside):
        boundary = _CHARACTER_START.search(inside, start + _CHUNK_BYTES)
        end = boundary.start() if boundary else len(inside)
        text.write(loads(b"".join((b'"', inside[start:end], b'"'))).encode())
        start = end
    text.truncate()
    return text.getvalue()
