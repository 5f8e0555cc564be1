import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.wire import codec
from tests.support.values import compact, size, strings, values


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


@given(
    st.lists(values | st.integers(), max_size=30),
    st.integers(1, 200),
    st.integers(0, 500),
    st.sampled_from([None, 1]),
)
def test_an_array_has_the_same_items_wherever_its_runs_end(array, run_bytes, wanted, indent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_RUN_BYTES", run_bytes)
        leading, total = codec.leading_items(
            json.dumps(array, indent=indent, ensure_ascii=False).encode(), wanted
        )
    assert total == len(array)
    assert [bytes(item).decode() for item in leading] == [compact(item) for item in array[: len(leading)]]
    assert len(leading) == total or size(array[: len(leading)]) > wanted


@pytest.mark.parametrize(
    "document", [b"[1,2,3,]", b"[1,2,   ,3]", b"[   ,1]", b"[1,2,3,x]", b"[1,2],[3]", b"[1,2,3,4}", b"["]
)
@pytest.mark.parametrize("wanted", [0, 100])
def test_runs_do_not_make_broken_json_pass(document, wanted, monkeypatch):
    monkeypatch.setattr(codec, "_RUN_BYTES", 2)
    with pytest.raises(codec.UNREADABLE):
        codec.leading_items(document, wanted)
