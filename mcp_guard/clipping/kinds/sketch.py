"""The shape of a JSON value in a line, so that the first jq program written for it is right.

It is drawn from the shrunk value, with the true lengths put back, so it costs no second scan.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from mcp_guard.clipping.shrink import Shrunk
from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, OBJECT, STRING, Json
from mcp_guard.wire.text import Path, abridge, key_name

_SCALARS = {STRING: "str", ord("t"): "bool", ord("f"): "bool", ord("n"): "null"}
_DETAIL = [(4, 16), (3, 10), (3, 5), (2, 5), (1, 5)]


def sketches(shrunk: Shrunk) -> Iterator[str]:
    """The fullest first."""
    totals = {cut.path: cut.total for cut in shrunk.cuts}
    with suppress(RecursionError):
        for depth, width in _DETAIL:
            yield _sketch(shrunk.json, (), totals, depth, width)


def _sketch(value: Json, path: Path, totals: dict[Path, int], depth: int, width: int) -> str:
    kind = codec.kind(value)
    if kind == ARRAY:
        items = codec.items(value)
        total = totals.get(path, len(items))
        if not items or not depth:
            return f"[{total} items]" if total else "[]"
        return f"[{total} x {_sketch(items[0], (*path, 0), totals, depth - 1, width)}]"
    if kind != OBJECT:
        return _SCALARS.get(kind, "num")
    members = codec.members(value)
    total = totals.get(path, len(members))
    # Past a few dozen, keys are data rather than fields, and one example says enough.
    shown = islice(members.items(), 0 if not depth else 1 if total > 64 else width)
    fields = [
        f"{key_name(abridge(key, 40))}:{_sketch(item, (*path, key), totals, depth - 1, width)}"
        for key, item in shown
    ]
    more = [f"+{total - len(fields)} keys"] if total > len(fields) else []
    return "{" + ",".join(fields + more) + "}"
