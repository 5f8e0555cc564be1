import json
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_guard.wire import codec, container
from mcp_guard.wire.container import Container

awkward = st.text('a",:{}[] \\', max_size=6)
values = st.recursive(
    awkward | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(awkward, inner, max_size=8),
    max_leaves=30,
)
containers = st.lists(values, max_size=20) | st.dictionaries(awkward, values)


@contextmanager
def runs_of(size):
    with patch.multiple(container, RUN_BYTES=size, _LEAST_RUN_BYTES=max(1, size // 4), _MOST_STEPS=3):
        yield


def check_holds(read, value):
    entries = list(value.items() if isinstance(value, dict) else enumerate(value))
    assert read.count == len(entries)
    assert sum(len(json.loads(run)) for run in read.runs()) == len(entries)
    for index, (step, item) in enumerate(entries):
        found_step, found = read.entry(index)
        assert (found_step, json.loads(bytes(found))) == (step, item)
        if (inner := read.inner(found)) is not None:
            assert inner.size == len(found)
            check_holds(inner, item)


@settings(max_examples=100)
@given(containers, st.integers(1, 60), st.sampled_from([None, 1]))
def test_runs_hold_every_entry_once_at_every_level(value, run_bytes, indent):
    with runs_of(run_bytes):
        check_holds(Container(json.dumps(value, indent=indent).encode(), levels=9), value)


@settings(max_examples=200)
@given(containers, st.integers(1, 40), st.integers(1), st.sampled_from(["", *',:[]{}" 1', ",,"]))
def test_it_refuses_just_what_a_parser_refuses(value, run_bytes, place, stray):
    text = json.dumps(value)
    place = 1 + place % (len(text) - 1)
    damaged = (text[:place] + stray + text[place + (not stray) :]).rstrip()
    try:
        json.loads(damaged)
    except ValueError:
        with runs_of(run_bytes), pytest.raises(codec.UNREADABLE):
            Container(damaged.encode(), levels=place % 3)
    else:
        with runs_of(run_bytes):
            assert Container(damaged.encode(), levels=place % 3).size == len(damaged)


@pytest.mark.parametrize("fault", ["1,,2", "1 2", "1,", "{", "tru", '"a'])
def test_a_fault_in_any_run_is_found(fault):
    good = "1," * 50_000
    for document in (f"[{good}{fault}]", f'{{"a":[{good}{fault},{good}1]}}', f"[{good}1}}"):
        with pytest.raises(ValueError, match="JSON"):
            Container(document.encode(), levels=1)


@pytest.mark.parametrize("tiny", [0, [[]], '\\",[', {"a": [1, 2]}])
def test_tiny_entries_between_large_ones_are_not_stepped_over_one_by_one(tiny):
    value = ([tiny] * 2500 + [[tiny] * 2500]) * 30
    with patch.object(container, "after_value", wraps=container.after_value) as step:
        read = Container(json.dumps(value).encode())
    assert [item for run in read.runs() for item in json.loads(run)] == value
    assert step.call_count < len(value) / 50


def test_a_large_value_is_read_with_what_holds_it():
    rows = [{"id": number} for number in range(20_000)]
    outer = Container(json.dumps({"page": {"rows": rows, "next": "b"}, "total": 9}).encode(), levels=2)
    page = outer.inner(outer.entry(0)[1])
    assert (outer.count, page.count, page.inner(page.entry(0)[1]).count) == (2, 2, 20_000)
    assert max(map(len, page.inner(page.entry(0)[1]).runs())) <= 2 * container.RUN_BYTES


def test_it_reads_as_deep_as_the_parser_does():
    document = b"[" * 800 + b'"%b"' % (b"x" * 70_000) + b"]" * 800
    assert list(Container(document).runs()) == [document]


def test_a_value_is_given_without_the_white_space_around_it():
    space = b" \t\r\n" * 20_000
    read = Container(b'[%b"a "%b,1%b]' % (space, space, space))
    assert [bytes(read.entry(index)[1]) for index in range(read.count)] == [b'"a "', b"1"]
