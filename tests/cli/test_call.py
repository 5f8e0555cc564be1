import base64
import json
import os
import re
import shlex
import subprocess
import sys
import time

import pytest

from tests.cli.command import in_process, mcp_guard, write_config
from tests.support.raw_server import log_text
from tests.support.wire_client import GUARD, RAW_SERVER


def call(tool, arguments, *flags, **options):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return mcp_guard("call", tool, text, *flags, "--", *RAW_SERVER, **options)


def reply(*blocks, flags=(), **fields):
    return call("reply", {"result": {"content": blocks, **fields}}, *flags)


def text(value):
    return {"type": "text", "text": value}


def test_a_small_result_is_shown_whole_with_its_size():
    done = reply(text("héllo"))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "héllo\n\n6 bytes from the server, 6 to the model (not clipped).\n"


def test_a_large_result_shows_the_notice_the_preview_both_sizes_and_a_call_that_works():
    done = call("text", {"size": 3_163_313}, "--keep", "head")
    notice, gap, first, *_, sizes, advice = done.stdout.splitlines()
    sent = re.fullmatch(r"3,163,313 bytes from the server, ([\d,]+) to the model \(clipped\)\.", sizes)[1]
    assert (done.returncode, gap, first) == (0, "", log_text(39))
    assert "read_clipped_" in notice
    assert 118_000 < int(sent.replace(",", "")) <= 131_072
    tool, arguments = shlex.split(advice.partition(": ")[2])
    assert "line 0070000 of" in call(tool, arguments.replace("PATTERN", "0070000"), "--keep", "head").stdout


def test_a_temporary_store_is_said_to_have_ended():
    assert call("text", {"size": 200_000}, "--store", "temporary").stdout.endswith("with this command.\n")


def test_a_slow_reader_gets_every_byte_of_unbuffered_output():
    command = [*GUARD, "call", "text", '{"size": 120000}', "--", *RAW_SERVER]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env={**os.environ, "PYTHONUNBUFFERED": "1"}
    ) as guard:
        guard.stdout.peek(1)
        time.sleep(0.3)  # the closing of the event loop interrupts a write that waits this long
        assert guard.stdout.read().decode().startswith(log_text(120_000))


def test_nothing_is_said_of_retrieval_when_nothing_was_kept():
    assert call("text", {"size": 200_000}, "--no-retain").stdout.endswith("to the model (clipped).\n")


def test_each_block_that_is_not_text_is_one_line():
    data = base64.b64encode(bytes(1000)).decode()
    done = reply(
        {"type": "image", "data": data, "mimeType": "image/png"},
        {"type": "audio", "data": data, "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": data}},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
        {"type": "resource_link", "uri": "file:///b\n", "name": "b"},
        {"type": "hologram"},
    )
    assert done.stdout.splitlines()[:7] == [
        "[image: image/png, 1,000 bytes]",
        "[audio: audio/wav, 1,000 bytes]",
        "[resource: file:///a.bin, 1,000 bytes]",
        "[resource: file:///a.txt]",
        "inside",
        r"[link: file:///b\n, b]",
        "[block: hologram]",
    ]


def test_the_structured_view_is_named_and_shown_on_request():
    value = {"id": 12345678901234567890}
    assert "[structuredContent: 27 bytes" in reply(text("a"), structuredContent=value).stdout
    shown = reply(text("a"), structuredContent=value, flags=["--structured"]).stdout
    assert shown.startswith('{"id":12345678901234567890}\n')


def test_control_characters_do_not_reach_the_terminal():
    done = reply(text("a\x1b]0;title\x07\x9b2J\r[bold]b\tc"))
    assert done.stdout.startswith("a\\x1b]0;title\\x07\\x9b2J\\r[bold]b\tc\n")


def test_a_terminal_without_unicode_gets_escapes():
    done = call(
        "reply", {"result": {"content": [text("é")]}}, env={**os.environ, "PYTHONIOENCODING": "ascii"}
    )
    assert done.stdout.startswith("\\xe9\n")


def test_a_refused_call_says_that_the_server_never_saw_it():
    done = call("search", {"count": 3})
    assert done.returncode == 1
    assert "query" in done.stdout and "the server never saw the call" in done.stdout


def test_a_repair_is_reported():
    assert "arguments repaired" in call("search", {"query": "a", "count": "3"}).stdout


def test_a_tool_error_is_shown_and_exits_1():
    done = reply(text("no such file"), isError=True)
    assert done.returncode == 1
    assert done.stdout.startswith("no such file\n") and "the tool reported an error" in done.stdout


def test_arguments_from_stdin_reach_the_server_exactly(tmp_path):
    log = tmp_path / "log"
    document = '\ufeff{\r\n "query": "é",\r\n "n": 0.12345678901234567890123}\r\n'
    done = mcp_guard("call", "search", "-", "--", *RAW_SERVER, "--log", log, input=document)
    assert done.returncode == 0
    assert '{"query":"é","n":0.12345678901234567890123}' in log.read_text(encoding="utf-8")


@pytest.mark.parametrize("arguments", ["{query: a}", "[1]", "", '{"a": "\udcff"}'])
def test_arguments_that_are_not_a_json_object_are_bad_usage(arguments):
    done = in_process("call", "search", arguments, "--", *RAW_SERVER)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and "must be a JSON object" in line


def test_a_command_that_cannot_start_gets_one_line():
    done = mcp_guard("call", "search", "--", "no-such-program-here")
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert "no-such-program-here" in line


def test_a_server_that_dies_in_the_call_exits_1_with_its_status():
    done = call("die", {"status": 7})
    assert done.returncode == 1 and "status 7" in done.stdout + done.stderr


@pytest.mark.parametrize(("method", "answer"), [("ping", '"result": {}'), ("roots/list", "-32601")])
def test_a_request_from_the_server_is_answered(method, answer):
    assert answer in call("ask", {"id": "q", "method": method}).stdout


def test_of_several_servers_only_the_one_with_the_prefix_is_started(tmp_path):
    other = [sys.executable, "-c", "open('started', 'w')"]
    config = write_config(tmp_path / "c.toml", "preview_bytes = 2000", a=other, b=RAW_SERVER)
    done = mcp_guard("call", "b__text", '{"size": 200000}', "--config", config, cwd=tmp_path)
    assert done.returncode == 0
    assert int(re.search(r"200,000 bytes from the server, ([\d,]+)", done.stdout)[1].replace(",", "")) <= 2000
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("tool", "advice"), [("text", "use one of git, files"), ("file__text", "mean files?")]
)
def test_a_tool_of_no_server_is_bad_usage_and_the_servers_are_named(tool, advice, tmp_path):
    config = write_config(tmp_path / "c.toml", git=RAW_SERVER, files=RAW_SERVER)
    done = in_process("call", tool, "--config", config)
    assert done.returncode == 2 and advice in done.stderr
