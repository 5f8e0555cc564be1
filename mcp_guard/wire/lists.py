"""Read a JSON list that may have millions of items, in runs of bounded size.

A run ends at a comma that looks to stand between two items, and does if the run then parses. Where
that guess fails, the items are stepped over one by one. So time is linear, whatever the list holds.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from mcp_guard.wire import codec
from mcp_guard.wire.codec import CountedKey, Json, Members, Raw

_RUN_BYTES = 1 << 16
MOST_RUN_BYTES = 2 * _RUN_BYTES + 2
"""Only a run's last item can make it larger."""

_LIKELY_COMMAS = (re.compile(rb"\},(?=\s*\{)"), re.compile(rb","))
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_FEW = 8
_FewObjects = msgspec.defstruct(
    "_FewObjects",
    [(f"item{number}", dict[CountedKey, Raw], msgspec.UNSET) for number in range(_FEW)],
    array_like=True,
    forbid_unknown_fields=True,
)


def few_objects(array: Json) -> list[Members] | None:
    """The items in one scan and with no copy, if they are a few objects."""
    try:
        found = msgspec.structs.astuple(codec.decode_bounded(array, _FewObjects))
    except ValueError:
        return None
    return [item for item in found if item is not msgspec.UNSET]


def runs(array: Json) -> Iterator[bytes]:
    """A valid list as shorter lists."""
    text = memoryview(array)
    start, last = 1, len(text) - 1
    while start < last:
        end = last if last - start <= _RUN_BYTES else _likely_end(text, start) or _sure_end(text, start)
        yield _run(text, start, end)
        start = end + 1


def _run(text: memoryview, start: int, end: int) -> bytes:
    return b"".join((b"[", text[start:end], b"]"))


def _likely_end(text: memoryview, start: int) -> int | None:
    for pattern in _LIKELY_COMMAS:
        if comma := pattern.search(text, start + _RUN_BYTES, start + 2 * _RUN_BYTES):
            with suppress(msgspec.DecodeError):
                codec.checked(_run(text, start, comma.end() - 1))
                return comma.end() - 1
    return None


def _sure_end(text: memoryview, start: int) -> int:
    end = start - 1
    while end - start < _RUN_BYTES and end < len(text) - 1:
        end = after_value(text, end + 1) or len(text) - 1  # or only white space is left
    return end


def after_value(text: memoryview, start: int) -> int | None:
    """The first byte that is not white space after the value at `start`, by the parser's complaint."""
    try:
        codec.checked(Raw(text[start:]))
    except msgspec.DecodeError as error:
        if trailing := _TRAILING.search(str(error)):
            return start + int(trailing[1]) - 1
    return None
