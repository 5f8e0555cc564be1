"""Shrink JSON to a byte budget, as JSON. Results, arguments and the library all use this.

What comes out parses, fits, and holds only values that went in, but for strings that were cut,
which end in the mark. Small fields survive wherever they stand, lists keep their first items, and
objects lose keys last. Each level is scanned once, so the time is at most MAX_DEPTH scans.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, OBJECT, STRING, Json, Members, Raw
from mcp_guard.wire.mend import flatten, mend_valid_json
from mcp_guard.wire.text import Path, abridge, jq_path, mark, utf8_floor

MAX_DEPTH = 48
"""A list or object that does not fit is emptied below this depth."""

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD]")
_LEAST_LOOSE_BYTES = 1 << 16
_FEW_MEMBERS = 64
_SMALL_FIELD_BYTES = 64
_LAST_SMALL_FIELDS = 8
_LEAST_MEMBER_BYTES = len('"":0,')


class Cut(NamedTuple):
    path: Path
    unit: Literal["items", "keys", "bytes"]
    kept: int
    total: int
    lost_bytes: int
    resume: int
    """The first item, key or character that is not shown whole."""
    prefix: bytes = b""
    """What is left of a string."""


class Shrunk(NamedTuple):
    json: bytes
    cuts: list[Cut]
    """The largest first."""
    too_deep: bool = False
    """Whether the original is nested too deep for parsers."""


def shrink(value: Json, budget: int, keep: Collection[str] = ()) -> Shrunk:
    """Keys in `keep` are the last to go, at any depth. Raises one of UNREADABLE if `value` is not JSON."""
    try:
        return _shrink(value, budget, keep)
    except RecursionError:
        return _shrink(mend_valid_json(flatten(bytes(value))), budget, keep)._replace(too_deep=True)
    except codec.UNREADABLE:
        if not _SURROGATE_ESCAPE.search(memoryview(value)):
            raise
    return _shrink(mend_valid_json(bytes(value)), budget, keep)


def describe_cuts(cuts: Sequence[Cut], most: int) -> str:
    named = [f"{abridge(jq_path(cut.path), 48)}: {cut.kept} of {cut.total} {cut.unit}" for cut in cuts[:most]]
    return "; ".join(named + [f"{len(cuts) - most} more cut"] * (len(cuts) > most))


def _shrink(value: Json, budget: int, keep: Collection[str]) -> Shrunk:
    shrinker = _Shrinker(keep, loose_bytes=max(4 * budget, _LEAST_LOOSE_BYTES))
    value = shrinker.tidy(value)
    if _least(value) <= budget:
        shrunk = shrinker.fit(value, budget, ())
    else:
        codec.minify(value)  # a large value has not been checked yet
        shrunk = b'""' if codec.kind(value) == STRING else b"null"
        if len(shrunk) > budget:
            raise ValueError(f"no JSON of this kind fits in {budget} bytes")
        shrinker.cuts.append(Cut((), "bytes", 0, len(value), len(value), 0))
    return Shrunk(bytes(shrunk), sorted(shrinker.cuts, key=lambda cut: -cut.lost_bytes))


def _least(value: Json) -> int:
    """The smallest size that a value can be given."""
    kind = codec.kind(value)
    if kind in (OBJECT, ARRAY):
        return 2
    return min(len(value), 2 + len(mark(len(value)))) if kind == STRING else len(value)


def _member_overhead(key: str) -> int:
    return len(codec.dumps(key)) + len(":,")


class _Shrinker:
    def __init__(self, keep: Collection[str], loose_bytes: int) -> None:
        self._keep = keep
        self._loose_bytes = loose_bytes
        self.cuts: list[Cut] = []

    def tidy(self, value: Json) -> Json:
        """Minify a value, unless it is so large that most of that work would be for parts that get cut."""
        return value if len(value) > self._loose_bytes else codec.minify(value)

    def fit(self, value: Json, budget: int, path: Path) -> Json:
        """`value` is tidy, and `budget` is at least `_least(value)`."""
        if len(value) <= budget:
            return value
        kind = codec.kind(value)
        if kind == STRING:
            return self._string(value, budget, path)
        if len(path) >= MAX_DEPTH:
            budget = 2
        return self._list(value, budget, path) if kind == ARRAY else self._object(value, budget, path)

    def _string(self, value: Json, budget: int, path: Path) -> bytes:
        text = codec.unquote(value)
        if len(text) < budget and len(requoted := codec.quote(text)) <= budget:
            return requoted  # only needless escapes made it too long
        prefix = _quotable_prefix(text, budget - 2 - len(mark(len(text))))
        lost = len(text) - len(prefix)
        self.cuts.append(Cut(path, "bytes", len(prefix), len(text), lost, len(prefix.decode()), prefix))
        return codec.quote(prefix + mark(lost))

    def _list(self, value: Json, budget: int, path: Path) -> bytes:
        items, total = codec.leading_items(value, budget)
        ends = list(accumulate(map(len, items[:budget])))
        # The brackets and commas of n items take n + 1 bytes.
        whole = bisect_right(range(len(ends)), budget, key=lambda last: ends[last] + last + 2)
        kept = items[:whole]
        if items and not kept and _least(items[0]) <= budget - 2:
            kept = [Raw(self.fit(items[0], budget - 2, (*path, 0)))]
        if len(kept) < total:
            lost = len(value) - (ends[len(kept) - 1] + len(kept) if kept else 0)
            self.cuts.append(Cut(path, "items", len(kept), total, lost, whole))
        return codec.dumps(kept)

    def _object(self, value: Json, budget: int, path: Path) -> bytes:
        members = codec.members(value)
        if len(value) > self._loose_bytes and len(members) <= _FEW_MEMBERS:
            members = {key: Raw(self.tidy(item)) for key, item in members.items()}
        elif len(value) > self._loose_bytes and len(minified := codec.minify(value)) < len(value):
            value, members = minified, codec.members(minified)
        if len(members) * _LEAST_MEMBER_BYTES < budget:
            spare = budget - 1 - sum(_member_overhead(key) + _least(item) for key, item in members.items())
            if spare >= 0 or not members:
                return self._every_key(members, spare, path)
        kept = self._some_keys(members, budget, path)
        lost = len(value) - sum(_member_overhead(key) + len(members[key]) for key in kept)
        resume = next((index for index, key in enumerate(members) if key not in kept), len(members))
        self.cuts.append(Cut(path, "keys", len(kept), len(members), lost, resume))
        return codec.dumps({key: kept[key] for key in filter(kept.__contains__, members)})

    def _every_key(self, members: Members, spare: int, path: Path) -> bytes:
        """Share out the spare bytes evenly, smallest value first, passing on what each leaves."""
        for done, key in enumerate(sorted(members, key=lambda key: len(members[key]))):
            least = _least(members[key])
            fitted = self.fit(members[key], least + spare // (len(members) - done), (*path, key))
            spare -= len(fitted) - least
            members[key] = Raw(fitted)
        return codec.dumps(members)

    def _some_keys(self, members: Members, budget: int, path: Path) -> Members:
        """Required keys, then small fields, then the first of the rest."""
        kept: Members = {}
        room = budget - 1

        def take(key: str, most: int) -> bool:
            nonlocal room
            if key in kept:
                return True
            size = max(min(len(members[key]), most), _least(members[key]))
            if size + _member_overhead(key) > room:
                return False
            kept[key] = Raw(self.fit(members[key], size, (*path, key)))
            room -= len(kept[key]) + _member_overhead(key)
            return True

        required = sorted(key for key in self._keep if key in members)
        for key in required:
            take(key, budget // (2 * len(required)))
        for key in _small_fields(members, budget):
            take(key, _SMALL_FIELD_BYTES)
        for key, value in members.items():
            could_ever_fit = _member_overhead(key) + _least(value) <= budget // 2
            if not take(key, budget // 4) and (could_ever_fit or room < _LEAST_MEMBER_BYTES):
                break
        return kept


def _small_fields(members: Members, budget: int) -> list[str]:
    """All of them where they are the exception, and else the last few, where totals stand."""
    small = [key for key, value in members.items() if len(value) <= _SMALL_FIELD_BYTES]
    if len(small) * _LEAST_MEMBER_BYTES < budget:
        needed = sum(_member_overhead(key) + len(members[key]) for key in small)
        if needed <= budget // 2:
            return small
    return small[: -min(_LAST_SMALL_FIELDS, budget // (4 * _SMALL_FIELD_BYTES) + 1) - 1 : -1]


def _quotable_prefix(text: bytes, room: int) -> bytes:
    """The longest prefix that takes at most `room` bytes between quotes."""
    escaped = codec.quote(text[: utf8_floor(text, room)])[1:-1]
    end = utf8_floor(escaped, room)
    while True:
        try:
            return codec.unquote(b'"%b"' % escaped[:end])
        except codec.UNREADABLE:  # the cut fell inside an escape
            end -= 1
