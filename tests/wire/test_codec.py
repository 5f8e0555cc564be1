import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.wire import codec
from tests.support.values import compact, strings, values


@given(strings, st.booleans(), st.integers(1, 40))
def test_a_string_is_unquoted_the_same_wherever_its_chunks_end(text, escaped, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_CHUNK_BYTES", chunk_bytes)
        assert codec.unquote(json.dumps(text, ensure_ascii=escaped).encode()) == text.encode()


def test_compact_drops_space_and_needless_escapes_and_keeps_numbers_exact():
    document = rb'{"a" : "\u00e9\/\n", "n": [12345678901234567890123, 0.10000000000000000001, 1e999]}'
    assert (
        codec.compact(document)
        == '{"a":"é/\\n","n":[12345678901234567890123,0.10000000000000000001,1e999]}'.encode()
    )


def test_compact_takes_an_integer_of_any_length():
    document = rb'["\u00e9",%b]' % (b"9" * 5000)
    assert codec.compact(document) == document


@given(st.lists(values, max_size=30), st.integers(1, 200))
def test_an_array_has_the_same_items_wherever_its_runs_end(array, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_CHUNK_BYTES", chunk_bytes)
        runs = list(codec.item_runs(compact(array).encode()))
    assert [json.loads(bytes(item)) for run in runs for item in run] == array
