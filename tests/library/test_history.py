import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from mcp_guard import Clipper, shrink_history
from tests.support.histories import FORMS, anthropic, chat
from tests.support.raw_server import log_text
from tests.support.side_by_side import next_call
from tests.support.values import MARK, is_part_of, size, strings, values

LIMITS = {"max_argument_bytes": 200, "max_result_bytes": 1500}
ARGUMENTS = {"path": "a.txt", "content": "x" * 9000}
each_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)


def changes(before, after, key=None):
    """Each arguments or text that differs. Any other difference fails."""
    if before == after:
        return []
    if key in ("arguments", "input") or isinstance(before, str):
        assert key in ("arguments", "input", "content", "output", "text")
        return [(key, before, after)]
    assert len(before) == len(after) and (isinstance(before, list) or list(before) == list(after))
    places = range(len(before)) if isinstance(before, list) else before
    return [change for place in places for change in changes(before[place], after[place], place)]


@each_form
@settings(max_examples=40)
@given(st.lists(st.tuples(values, strings), max_size=4), st.integers(0, 4))
def test_only_old_arguments_and_results_change_and_each_then_fits(form, turns, keep_last):
    history = [item for n, (value, output) in enumerate(turns) for item in form(n, {"v": value}, output)]
    before = copy.deepcopy(history)
    shrunk = shrink_history(history, **LIMITS, keep_last=keep_last)
    assert history == before
    assert shrunk[len(shrunk) - keep_last :] == history[len(history) - keep_last :]
    for key, old, new in changes(history, shrunk):
        if key == "arguments":
            assert len(new.encode()) <= 200 and is_part_of(json.loads(new), json.loads(old))
        elif key == "input":
            assert size(new) <= 200 and is_part_of(new, old)
        else:
            assert len(new.encode()) <= 1500 < len(old.encode()) and MARK.match(new)
    again = shrink_history(shrunk, **LIMITS, keep_last=keep_last)
    assert all(new is old for new, old in zip(again, shrunk, strict=True))


@each_form
def test_a_longer_history_and_another_process_leave_what_was_shrunk_as_it_was(form):
    history = [item for n in range(4) for item in form(n, ARGUMENTS, log_text(9000))]
    with Clipper() as first, Clipper() as second:
        short = shrink_history(history[: len(history) // 2], **LIMITS, keep_last=0, clipper=first)
        long = shrink_history(history, **LIMITS, keep_last=0, clipper=second)
        assert long[: len(short)] == short
        assert len(changes(history, long)) == 8
        _, arguments = next_call(changes(history, long)[-1][2])
        assert second.read({"id": arguments["id"]}).startswith(log_text(9000))


@pytest.mark.parametrize(
    "broken", ['{"content": "' + "x" * 9000, "not json " * 900, '{"a": NaN, "b": "%s"}' % ("x" * 900)]
)
def test_arguments_that_were_invalid_stay_exactly_as_they_are(broken):
    history = [{"type": "function_call", "call_id": "a", "name": "run", "arguments": broken}]
    assert shrink_history(history, **LIMITS, keep_last=0) == history


def test_the_text_parts_of_one_result_share_its_limit():
    history = anthropic(1, {}, "a" * 1000)
    parts = history[1]["content"][0]["content"]
    parts.insert(0, {"type": "text", "text": "b" * 1000})
    image, text = shrink_history(history, **LIMITS, keep_last=0)[1]["content"][0]["content"]
    assert image == parts[1] and text["cache_control"] == {"type": "ephemeral"}
    assert len(text["text"]) <= 1500 and "bbb" in text["text"]


def test_a_shells_output_and_a_hosted_mcp_call_are_shrunk_too():
    history = [
        {
            "type": "shell_call_output",
            "call_id": "a",
            "output": [{"stdout": "x" * 9000, "stderr": "", "outcome": {}}],
        },
        {"type": "mcp_call", "id": "b", "arguments": json.dumps(ARGUMENTS), "output": "x" * 9000},
        {
            "type": "computer_call_output",
            "call_id": "c",
            "output": {"type": "computer_screenshot", "file_id": "f"},
        },
    ]
    shrunk = shrink_history(history, **LIMITS, keep_last=0)
    assert size(shrunk) < 3800 and shrunk[2] is history[2]


def test_built_in_tools_lose_only_their_large_part_and_streams_share_the_limit():
    large = "x" * 9000
    history = [
        {"type": "apply_patch_call", "operation": {"type": "create_file", "path": "a", "diff": large}},
        {"type": "shell_call", "action": {"commands": [large], "timeout_ms": 5}},
        {"type": "code_interpreter_call", "code": large, "outputs": [{"type": "logs", "logs": large}]},
        {"type": "shell_call_output", "output": [{"stdout": large, "stderr": large}] * 2},
    ]
    shrunk = shrink_history(history, max_argument_bytes=200, max_result_bytes=6000, keep_last=0)
    assert [size(item) < most for item, most in zip(shrunk, (300, 300, 6400, 6200), strict=True)] == [
        True
    ] * 4
    assert (shrunk[0]["operation"]["path"], shrunk[1]["action"]["timeout_ms"]) == ("a", 5)
    assert shrink_history(shrunk, max_argument_bytes=200, max_result_bytes=6000, keep_last=0) == shrunk


def test_a_clippers_preview_keeps_its_own_notice_and_a_plain_result_gets_the_whole_limit():
    with Clipper(keep="head") as clipper:
        preview = clipper.clip_text(log_text(200_000))
        short = shrink_history(chat(0, {}, preview), **LIMITS, keep_last=0, clipper=clipper)[-1]["content"]
        assert len(short) <= 1500 and short.partition("\n")[0] == preview.partition("\n")[0]
        limits = {**LIMITS, "max_result_bytes": 30_000, "keep_last": 0}
        long = shrink_history(chat(0, {}, log_text(200_000)), **limits, clipper=clipper)[-1]["content"]
        assert 29_000 < len(long) <= 30_000


def test_an_sdks_own_objects_come_back_as_such():
    class Call(BaseModel):
        type: str = "function_call"
        arguments: str

    call = Call(arguments=json.dumps(ARGUMENTS))
    [shrunk] = shrink_history([call], **LIMITS, keep_last=0)
    assert isinstance(shrunk, Call) and len(shrunk.arguments) <= 200 < len(call.arguments)


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "parts": [{"functionResponse": {}}]},
        {"role": "user", "content": [{"toolResult": {}}]},
        {"type": "tool", "content": "x", "tool_call_id": "a"},
        {"content": [{"type": "text", "text": "x"}]},
        "hello",
        {"role": "tool", "content": [{"type": "tool-result", "output": {}}]},
    ],
    ids=["Gemini", "Bedrock", "LangChain", "MCP", "text", "Vercel"],
)
def test_a_message_of_another_form_is_refused_by_its_place(message):
    with pytest.raises(TypeError, match=r"messages\[3\] .*clip_text"):
        shrink_history([*chat(0, {}, ""), message], **LIMITS)
