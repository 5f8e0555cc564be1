"""Strategies and measures for JSON, written without the package's own codec."""

import json
import re

from hypothesis import strategies as st

MARK = re.compile(r"\[mcp-guard: (\d+) bytes cut\]")

_pieces = st.text(st.sampled_from('ab \n"\\/\x00é€😀[{,:') | st.characters(codec="utf-8"), max_size=12)
strings = _pieces | st.builds(lambda piece, times: piece * times, _pieces, st.integers(1, 600))
_scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | strings
)
values = st.recursive(
    _scalars,
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(_pieces, inner, max_size=5)
        | st.builds(lambda item, times: [item] * times, _scalars, st.integers(0, 200))
        | st.builds(lambda item, keys: {f"k{n}": item for n in range(keys)}, _scalars, st.integers(0, 120))
    ),
    max_leaves=12,
)


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size(value):
    return len(compact(value).encode())


def rows(count):
    return [{"id": n, "name": f"user {n}", "team": f"t{n % 7}", "bio": "words " * 35} for n in range(count)]


def is_part_of(shrunk, original):
    """Whether `shrunk` holds only what `original` does, in the same places."""
    if isinstance(original, dict):
        in_order = [key for key in original if key in shrunk] == list(shrunk)
        return in_order and all(is_part_of(item, original[key]) for key, item in shrunk.items())
    if isinstance(original, list):
        return len(shrunk) <= len(original) and all(map(is_part_of, shrunk, original))
    if isinstance(original, str) and shrunk != original:
        prefix, lost, rest = MARK.split(shrunk)
        return (
            not rest and original.startswith(prefix) and len((original[len(prefix) :]).encode()) == int(lost)
        )
    return shrunk == original and type(shrunk) is type(original)
