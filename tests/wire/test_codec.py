import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.wire import codec
from tests.support.values import strings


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
