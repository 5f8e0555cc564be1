import json
import math
import re
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.wire import codec
from mcp_guard.wire import mend as mending
from tests.support.values import compact, strings


@given(strings, st.booleans(), st.integers(1, 40))
def test_a_string_is_unquoted_the_same_wherever_its_chunks_end(text, escaped, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_PIECE_BYTES", chunk_bytes)
        assert codec.unquote(json.dumps(text, ensure_ascii=escaped).encode()) == text.encode()


def test_compact_drops_space_and_needless_escapes_and_keeps_numbers_exact():
    document = rb'{"a" : "\u00e9\/\n", "n": [12345678901234567890123, 0.10000000000000000001, 1e999]}'
    assert (
        codec.compact(document)
        == '{"a":"é/\\n","n":[12345678901234567890123,0.10000000000000000001,1e999]}'.encode()
    )


def test_compact_takes_an_integer_of_any_length():
    document = rb'["\u00e9",%b]' % (b"9" * 5000)
    assert codec.compact(document) == document.replace(rb"\u00e9", "é".encode())


awkward = st.lists(
    st.sampled_from(["\\", '"', ",", "/", "ü", "😀", "\n", "\x01", "NaN", "[", "}", "u00fc", "ud83d", "a"])
).map("".join)
awkward_values = st.recursive(
    awkward | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(awkward, inner), max_leaves=8
)


@contextmanager
def pieces_of(size):
    with patch.object(codec, "_PIECE_BYTES", size):
        yield


@given(awkward_values, st.integers(1, 40))
def test_compact_is_the_same_wherever_its_pieces_end(value, piece_bytes):
    with pieces_of(piece_bytes):
        assert codec.compact(json.dumps(value).replace("/", r"\/").encode()).decode() == compact(value)


@given(awkward, st.integers(1, 9))
def test_a_text_is_quoted_and_unquoted_the_same_wherever_its_pieces_end(text, piece_bytes):
    with pieces_of(piece_bytes), patch.object(codec, "_SHORT_BYTES", 0):
        assert codec.quote(text.encode()).decode() == compact(text)
        assert codec.unquote(json.dumps(text).encode()) == text.encode()


@given(
    st.lists(
        awkward | st.sampled_from([math.nan, math.inf, -math.inf, -1, "\\\ud83d", "\udc00\udc00😀\ud83d"])
    ),
    st.integers(1, 40),
)
def test_mends_are_the_same_wherever_the_pieces_end(items, piece_bytes):
    def mended(item):
        if isinstance(item, str):
            return re.sub("[\ud800-\udfff]", "\ufffd", item)
        return item if math.isfinite(item) else None

    with pieces_of(piece_bytes):
        assert json.loads(mending.mend(json.dumps(items).encode())) == list(map(mended, items))


@given(awkward_values, st.integers(0, 3), st.integers(1, 40))
def test_what_is_too_deep_is_the_same_wherever_the_pieces_end(value, kept_depth, piece_bytes):
    def flat(item, depth):
        if isinstance(item, list | dict) and depth == kept_depth:
            return json.dumps(item)
        if isinstance(item, dict):
            return {key: flat(inner, depth + 1) for key, inner in item.items()}
        return [flat(inner, depth + 1) for inner in item] if isinstance(item, list) else item

    with pieces_of(piece_bytes), patch.object(mending, "KEPT_DEPTH", kept_depth):
        assert json.loads(mending.flatten(json.dumps(value).encode())) == flat(value, 0)
