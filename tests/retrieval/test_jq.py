import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import jq
import psutil
import pytest

from mcp_guard.retrieval.readers import jq_runner
from mcp_guard.retrieval.readers.jq_input import plain_answer
from tests.retrieval.originals import pages

ROWS = json.dumps({"rows": [{"id": n, "kind": "ab"[n % 2]} for n in range(100)]}, indent=2)
LINES = '{"n":1}\r\n{"n":2}\r\n\r\n{"n":3,"inputs":4}\r\n'


def test_the_output_is_one_compact_value_a_line(originals):
    reply = originals.keep(ROWS)(jq='.rows[98:][], "é\\n" # a comment \\')
    assert reply.data == '{"id":98,"kind":"a"}\n{"id":99,"kind":"b"}\n"é\\n"'
    assert reply.status == "[jq on block 1: bytes 0-48 of 48. End.]"


def test_numbers_stay_exact(originals):
    document = '{"id":12345678901234567890123,"price":0.10000000000000000000001,"one":1.0}'
    ask = originals.keep(f"[{document}]")
    assert ask(jq=".[]|select(.id==12345678901234567890123)").data == document
    assert ask(jq=".[]|select(.id==12345678901234567890124)").texts == ["[jq on block 1: no output. End.]"]


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (".n", "1\n2\n3"),
        ("[inputs.n]|add", "6"),
        ("reduce inputs as $row (0; . + 1)", "3"),
        ('select(has("inputs")).inputs', "4"),
    ],
)
def test_json_lines_run_one_by_one_or_together_through_inputs(originals, program, expected):
    assert originals.keep("\ufeff" + LINES)(jq=program).data == expected


def test_the_output_is_paged_by_its_own_bytes_in_whole_values(originals):
    replies = list(pages(originals.keep(ROWS), jq=".rows[]", limit=800))
    assert len(replies) == 3
    values = [json.loads(line) for reply in replies for line in reply.data.splitlines()]
    assert values == json.loads(ROWS)["rows"]


def test_one_large_value_is_paged_under_the_cap(originals):
    replies = list(pages(originals.keep(json.dumps({"content": "é" * 2000}), cap=1024), jq=".content[1200:]"))
    assert json.loads("".join(reply.data for reply in replies)) == "é" * 800
    assert max(reply.size for reply in replies) <= 1024


def test_the_default_part_is_the_largest_block_that_is_json(originals):
    ask = originals.keep(
        '{"from":1}', "prose " * 99, None, ' {"from":4, "more":0}', "[09:00] a log line [done]"
    )
    assert ask(jq=".from").data == "4"
    assert ask(jq=".from", part=1).data == "1"
    assert ask(jq=".[0]", part=5).data == '"[09:00] a log line [done]"'


def test_without_a_json_block_the_default_part_is_structured(originals):
    assert originals.keep("[x] done [y]", structured='{"a":1}')(jq=".a").data == "1"


def test_a_list_sent_a_block_an_item_is_read_whole_as_text(originals):
    ask = originals.keep('{"n":1}', '{"n":22}', '{"n":3}')
    assert 'block 2 only ("part":"text" reads all 3)' in ask(jq=".n").status
    assert ask(jq="[inputs.n]", part="text").data == "[1,22,3]"


@pytest.mark.parametrize(
    "text", ["plain words", "2027 was the year", '{"a":1}\n[no JSON]', "[1] Done  make all"]
)
def test_other_text_is_a_list_of_lines(originals, text):
    ask = originals.keep(text)
    reply = ask(jq="map(.)")
    assert json.loads(reply.data) == text.splitlines()
    assert "read as a list of lines" in reply.status
    assert f"line {len(text.splitlines())}, column" in ask(jq=".a").error


def test_json_lines_that_stop_inside_the_last_are_read_without_it_and_say_so(originals):
    reply = originals.keep('{"a":1}\n{"a":2}\n{"cut off')(jq="[inputs.a]")
    assert reply.data == "[1,2]"
    assert "without its last line" in reply.status


def test_a_table_is_read_before_the_structure_that_repeats_it(originals):
    table = "id,zip,amount\n1,007,2.50\n2,120,4\n3,340,\n"
    ask = originals.keep(table, '{"ok":true}', structured=json.dumps({"content": table}))
    reply = ask(jq="[(map(.amount)|add), .[1].zip]")
    assert reply.data == '[6.5,"120"]'
    assert "block 1: read as a list of objects" in reply.status


def test_a_path_leads_into_json_in_a_fence(originals):
    ask = originals.keep('## Result\n```json\n{"stdout": "the first line\\nthe second line"}\n```')
    assert ask(part=".stdout", line=2).data == "the second line"
    assert ask(jq="keys").data == '["stdout"]'


PLAIN = json.dumps(
    {"rows": [{"n": n} for n in range(9000)], "a b": {"x": 1, "y": "é", "p|q": [1, 2]}, "s": '{"k": [1, 2]}'}
)


@pytest.mark.parametrize(
    "program",
    [
        ".",
        ".rows[8998:]",
        ".rows[300:7000]",
        ".rows[5:2]",
        ".rows[99999:]",
        ".rows[7777]",
        ".rows | length",
        '."a b"|to_entries[1:]',
        '.["a b"].y',
        '."a b"."p|q"|.[1:]',
        ".s[2:]",
        ".s|fromjson|.k[1:]",
    ],
)
def test_a_plain_path_gives_what_jq_gives(program):
    assert json.loads(plain_answer(program, PLAIN.encode())) == jq.first(program, text=PLAIN)


@pytest.mark.parametrize(
    "program",
    [".none", ".rows[-1]", ".rows[9000]", ".rows.n", ".s.k", "[0]", "[1:]", ".rows.[1:]|", ".rows[]", "|."],
)
def test_any_other_program_is_left_to_jq(program):
    assert plain_answer(program, PLAIN.encode()) is None


def test_a_slice_is_read_from_more_than_jq_can_hold(originals, monkeypatch):
    monkeypatch.setattr(jq_runner, "MEMORY_LIMIT_BYTES", 128 << 20)
    ask = originals.keep("[" + ",".join(['{"a":{"b":{}}}'] * 200_000) + "]")
    assert ask(jq=".[199999:]").data == '[{"a":{"b":{}}}]'


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (threading.Timer, "start", RuntimeError("no thread")),
        (jq_runner.subprocess, "Popen", OSError(11, "no process")),
    ],
)
def test_a_failure_to_start_costs_one_call(originals, monkeypatch, owner, name, error):
    monkeypatch.setattr(jq_runner, "_workers", threading.BoundedSemaphore(1))
    ask, before = originals.keep("[1]"), set(psutil.Process().children())
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, Mock(side_effect=error))
        assert "jq could not be started (no " in ask(jq=".[0]").error
    assert set(psutil.Process().children()) <= before
    assert ask(jq=".[0]").data == "1"


def test_a_lone_surrogate_is_read_as_a_replacement_character(originals):
    ask = originals.keep(r'{"cut":"a\ud83d","whole":"\ud83d\ude00","id":12345678901234567890123}')
    assert ask(jq="[.[]]").data == '["a\ufffd","😀",12345678901234567890123]'
    assert "not JSON" in originals.keep(r'["\ud83d", oops]')(jq=".a").error


@pytest.mark.parametrize("program", ['1, ("no such row"|halt_error)', '"no such row"|halt_error(2)'])
def test_a_program_that_halts_with_an_error_is_not_taken_for_a_success(originals, program):
    assert "jq failed: no such row" in originals.keep("{}")(jq=program).error


def test_a_bad_program_is_refused_with_its_cause(originals):
    ask = originals.keep(ROWS)
    assert "Bad jq program: it ends too soon" in ask(jq=".rows[").error
    assert "Bad jq program: syntax error, unexpected IDENT" in ask(jq=".rows length").error
    assert "Bad jq program: nothing/0 is not defined. " in ask(jq="nothing").error
    assert "jq failed: Cannot index array with" in ask(jq=".rows.id").error


@pytest.mark.parametrize("program", ["error", "error(.[0])"])
def test_an_error_that_quotes_a_huge_value_is_short(originals, program):
    reply = originals.keep(json.dumps(["😀" * 100_000]), cap=1024)(jq=program)
    assert reply.error.startswith("jq failed")
    assert reply.size <= 1024


def test_a_program_sees_no_environment(originals, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/nowhere")
    assert originals.keep("{}")(jq="[$ENV, env, input_filename]").data == "[{},{},null]"


@pytest.mark.parametrize(
    "program",
    [
        'import "data" as $data {search: "./"}; $data',
        'include "library" {search: "./"}; word',
        '"library"|modulemeta',
        "$__prog_args",
    ],
)
def test_a_program_reads_no_file(originals, tmp_path, monkeypatch, program):
    (tmp_path / "data.json").write_text('"private"')
    (tmp_path / "library.jq").write_text('module {word: "private"}; def word: "private";')
    monkeypatch.chdir(tmp_path)
    assert "private" not in originals.keep("{}")(jq=program).error


@pytest.mark.parametrize("size", [1, 1_000_000], ids=["in the program", "while it is fed"])
def test_a_worker_is_killed_at_the_time_limit(originals, monkeypatch, size):
    monkeypatch.setattr(jq_runner, "TIME_LIMIT_SECONDS", 0.3 if size == 1 else 0.001)
    before = set(psutil.Process().children())
    assert "jq was stopped after" in originals.keep(json.dumps([0] * size))(jq="until(false; .)").error
    assert set(psutil.Process().children()) <= before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_worker_ends_at_the_memory_limit_and_leaves_no_file(originals, monkeypatch, tmp_path):
    monkeypatch.setattr(jq_runner, "MEMORY_LIMIT_BYTES", 128 << 20)
    monkeypatch.chdir(tmp_path)
    ask = originals.keep("{}")
    assert "memory limit (128 MiB)" in ask(jq='"x" * 200000000 | length').error
    assert ask(jq='"x" * 2000000 | length').data == "2000000"
    assert list(tmp_path.iterdir()) == []


def test_endless_output_is_refused(originals, monkeypatch):
    monkeypatch.setattr(jq_runner, "OUTPUT_LIMIT_BYTES", 1 << 20)
    assert "output of jq is over 1 MiB" in originals.keep("{}")(jq='"x" * 1000 | repeat(.)').error


def test_calls_past_the_most_workers_wait_their_turn(originals, monkeypatch):
    monkeypatch.setattr(jq_runner, "_workers", threading.BoundedSemaphore(2))
    started, alive = [], []
    start_worker = jq_runner._start_worker

    def counting():
        started.append(worker := start_worker())
        alive.append(sum(other.returncode is None for other in started))
        return worker

    monkeypatch.setattr(jq_runner, "_start_worker", counting)
    ask = originals.keep(ROWS)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda n: ask(jq=f".rows[{n}].id").data, range(6))) == list("012345")
    assert max(alive) <= 2
