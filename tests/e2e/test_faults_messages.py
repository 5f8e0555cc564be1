"""Broken, late, huge and flooding messages, on real processes."""

import json
import socket
import subprocess
import sys

import pydantic_core
import pytest

from tests.support.raw_server import log_text
from tests.support.wire_client import GUARD, RAW_SERVER, WireClient, guarded, text_bytes, texts

CAP = 131_072
HUGE = b"x" * 500_000
DEEP = b"[" * 100_000 + b"]" * 100_000


@pytest.fixture
def client():
    with guarded() as client:
        client.initialize()
        yield client


def answer(text=b"fine", request_id=b"@ID@", rest=b""):
    return b'{"jsonrpc":"2.0","id":%b,"result":{"content":[{"type":"text","text":"%b"}]%b}}' % (
        request_id,
        text,
        rest,
    )


def strictly(line):
    """Parse as the Python SDK does, which refuses lone surrogates and great depth."""
    return pydantic_core.from_json(line, allow_inf_nan=False)


def test_noise_on_the_servers_stdout_never_reaches_the_client(client, frames):
    noise = [b"Welcome, SECRET", b"", b"\r", b"{broken", b'{"level":30,"id":@ID@}', b"[1]", b"\xff\xfe"] * 200
    client.send_call("emit", path=frames(*noise, b"\xef\xbb\xbf" + answer()))
    assert texts(strictly(client.read_line())["result"]) == ["fine"]
    assert 1 <= len(client.stderr.splitlines()) <= 3
    assert "SECRET" not in client.stderr


@pytest.mark.parametrize("noise", [b"Downloading...", b"\r100%|####|", b'{"level":"info"}'])
def test_an_answer_behind_a_print_with_no_line_end_arrives_capped(client, frames, noise):
    assert 100_000 < text_bytes(client.call("emit", path=frames(noise + answer(HUGE)))["result"]) <= CAP


def test_a_log_line_that_quotes_an_answer_is_not_taken_for_the_real_one(client, frames):
    lines = frames(b"DEBUG another server said " + answer(b"wrong"), answer())
    assert texts(client.call("emit", path=lines)["result"]) == ["fine"]


def test_a_call_without_an_id_never_reaches_the_server(client):
    client.notify("tools/call", {"name": "write", "arguments": {"content": "a"}})
    assert "write" not in texts(client.call("seen")["result"])[0]


def test_an_answer_that_is_broken_json_still_ends_its_call(client, frames):
    error = client.call("emit", path=frames(answer(HUGE)[:-3]))["error"]["message"]
    assert "not valid JSON" in error and "may have run" in error


@pytest.mark.parametrize("padding", [b"", HUGE], ids=["small", "oversized"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (rb'"a\ud83d"', "a\ufffd"),
        (b'"a\xff"', "a\ufffd"),
        (b"NaN", None),
        (b"12345678901234567891", 12345678901234567891),
        (b'{"k":1,"k":2}', {"k": 2}),
    ],
)
def test_odd_json_in_a_result_arrives_in_a_form_that_strict_clients_accept(
    client, frames, value, expected, padding
):
    rest = b',"structuredContent":{"pad":"%b","v":%b}' % (padding, value)
    client.send_call("emit", path=frames(answer(padding, rest=rest)))
    result = strictly(client.read_line())["result"]
    assert result["structuredContent"]["v"] == expected
    assert text_bytes(result) <= CAP


@pytest.mark.parametrize("key", [b"structuredContent", b"_meta"])
def test_a_result_nested_100000_deep_is_answered(client, frames, key):
    client.send_call("emit", path=frames(answer(rest=b',"%b":{"v":%b}' % (key, DEEP))))
    result = strictly(client.read_line())["result"]
    assert texts(result)[-1] == "fine"
    assert len(json.dumps(result.get("structuredContent"), separators=(",", ":"))) <= CAP


def call_with(value):
    params = b'{"name":"search","arguments":{"query":"q","v":%b}}' % value
    return b'{"jsonrpc":"2.0","id":"odd","method":"tools/call","params":%b}' % params


@pytest.mark.parametrize("value", [b"12345678901234567891", b'{"k":1,"k":2}', b"1e999", b"9" * 4000], ids=len)
def test_odd_arguments_that_are_json_are_forwarded_as_sent(client, value):
    client.write(call_with(value))
    assert client.answer("odd")["result"]["_meta"]["line"].encode() == call_with(value)


@pytest.mark.parametrize("value", [rb'"\ud83d"', b'"\xff"', b"NaN", DEEP], ids=len)
def test_arguments_that_a_server_may_not_read_are_refused_and_never_cleaned(client, value):
    client.write(call_with(value))
    assert "did not send this call" in texts(client.answer("odd")["result"])[0]


def test_late_repeated_and_unknown_results_are_dropped(client, frames):
    cancelled = client.send_call("sleep", seconds=300)
    client.call("seen")
    client.notify("notifications/cancelled", {"requestId": cancelled})
    strays = [answer(HUGE, b"%d" % cancelled), answer(HUGE, b"999"), answer(HUGE, b'"@ID@"')]
    assert texts(client.call("emit", path=frames(*strays, answer(), answer(HUGE)))["result"]) == ["fine"]
    assert "notifications/cancelled" in texts(client.call("seen")["result"])[0]
    assert client.unclaimed == []


def test_crlf_and_an_id_that_comes_last_do_not_escape_the_cap(client, frames):
    frame = b'{"result":{"content":[{"type":"text","text":"%b"}]},"jsonrpc":"2.0","id":@ID@}\r' % HUGE
    assert text_bytes(client.call("emit", path=frames(frame))["result"]) <= CAP


def test_a_message_over_the_limit_either_way_costs_only_its_own_request(frames):
    last = b'{"result":{"content":[{"type":"text","text":"%b"}]},"jsonrpc":"2.0","id":@ID@}' % HUGE
    with guarded("--max-message-bytes", "100KB") as client:
        slow = client.send_call("ask", id="q", method="roots/list")
        for response in (
            client.call("text", size=500_000),
            client.call("emit", path=frames(last)),
            client.call("write", content=HUGE.decode()),
        ):
            assert "max_message_bytes (100000)" in response["error"]["message"]
        client.write({"jsonrpc": "2.0", "id": "q", "result": {"roots": HUGE.decode()}})
        assert "max_message_bytes" in texts(client.answer(slow)["result"])[0]
        params = {"name": "text", "arguments": {"size": 500_000}}
        client.write([{"jsonrpc": "2.0", "id": "b", "method": "tools/call", "params": params}])
        assert "max_message_bytes" in client.read()[0]["error"]["message"]


def test_both_sides_can_write_megabytes_at_once(client):
    sent = [client.send_call("write", content="x" * 1_000_000) for _ in range(40)]
    assert all(len(client.answer(request_id)["result"]["_meta"]["line"]) > 1_000_000 for request_id in sent)


FLOOD = """
import os, sys
line = b'{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"%b"}}\\n' % (b"x" * 100_000)
os.set_blocking(1, False)
import select
sent, rest = 0, line
while sent < 3000 and select.select([], [1], [], 0.5)[1]:
    rest = rest[os.write(1, rest):]
    if not rest:
        sent, rest = sent + 1, line
print(sent, file=sys.stderr, flush=True)
os.set_blocking(1, True)
sys.stdout.buffer.write(rest)
sys.stdout.flush()
sys.stdin.read()
"""


def test_a_client_that_does_not_read_holds_back_a_flood_and_loses_none_of_it():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GUARD, "run", "--", sys.executable, "-c", FLOOD], **pipes) as guard:
        accepted = int(guard.stderr.readline())
        assert accepted < 400  # of 100 KB each
        assert all(len(guard.stdout.readline()) > 100_000 for _ in range(accepted + 1))


def test_a_flood_on_a_stderr_that_nobody_reads_stops_no_call():
    server = ["sh", "-c", 'yes >&2 & exec "$@"', "sh", *RAW_SERVER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GUARD, "run", "--", *server], **pipes) as guard:
        params = {"name": "text", "arguments": {"size": 500_000}}
        guard.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        )
        guard.stdin.close()
        assert text_bytes(json.loads(guard.stdout.readline())["result"]) <= CAP
        assert guard.wait(20) == 0


def test_a_slow_call_holds_up_nothing(client):
    client.send_call("sleep", seconds=300)
    assert client.request("ping")["result"] == {}
    assert texts(client.call("text", size=4)["result"]) == ["line"]
    assert client.unclaimed == []


IMPATIENT = """
import sys
from mcp_guard.cli.main import main
from mcp_guard.guard import calls
calls.LISTING_SECONDS = 0.2
sys.exit(main())
"""


@pytest.mark.parametrize("mode", ["fail", "loop", "hang"])
def test_calls_go_on_unvalidated_but_bounded_when_the_listing_does_not_come(mode):
    command = [sys.executable, "-c", IMPATIENT] if mode == "hang" else GUARD
    with WireClient([*command, "run", "--", *RAW_SERVER, "--list", mode]) as client:
        assert texts(client.call("search")["result"]) == ["ok"]
        assert client.call("search", query="x" * 2_000_000)["result"]["isError"]
        assert text_bytes(client.call("text", size=500_000)["result"]) <= CAP
        assert texts(client.call("seen")["result"])[0].count("tools/list") <= 2
        assert client.stderr.count("tools/list") == 1


def test_a_remote_reference_is_not_fetched_and_the_tool_stays_usable(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        schema = {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"}
        tools = tmp_path / "tools.json"
        tools.write_text(json.dumps([{"name": "far", "inputSchema": schema, "outputSchema": schema}]))
        with guarded(server=[*RAW_SERVER, "--tools", str(tools)]) as client:
            assert [texts(client.call("far")["result"]) for _ in range(2)] == [["ok"]] * 2
            assert client.stderr.count("far: its schema is left to the server") == 1
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


SABOTAGED = """
import sys
from mcp_guard.cli.main import main
from mcp_guard.arguments import check as arguments
from mcp_guard.clipping.outputs import Measured
def broken(*_): raise RuntimeError("SECRET")
Measured.clip = arguments._repair = broken
sys.exit(main())
"""


def test_a_bug_in_the_policy_costs_one_call_and_never_lets_the_original_through():
    with WireClient([sys.executable, "-c", SABOTAGED, "run", "--", *RAW_SERVER]) as client:
        assert "may have run" not in client.call("search", query="q", count="3")["error"]["message"]
        assert "may have run" not in client.call("search", query="q", count="3")["error"]["message"]
        for size in (500_000, 5_000_000):
            response = client.call("text", size=size)
            assert "the guard itself failed" in response["error"]["message"]
            assert len(json.dumps(response)) < 500
        assert texts(client.call("text", size=4)["result"]) == ["line"]
        assert "RuntimeError" in client.stderr and "SECRET" not in client.stderr


NO_THREADS = """
import os, sys, threading
from mcp_guard.cli.main import main
flag, start = sys.argv.pop(1), threading.Thread.start
def start_unless_flagged(thread):
    if os.path.exists(flag): raise RuntimeError("can't start new thread")
    start(thread)
threading.Thread.start = start_unless_flagged
sys.exit(main())
"""


def test_a_thread_that_cannot_be_started_costs_one_call(tmp_path):
    flag = tmp_path / "no threads"
    calls = {
        "read_clipped_n": {"id": "a"},
        "text": {"size": 5_000_000},
        "search": {"query": HUGE.decode()},
        "write": {"content": HUGE.decode()},
    }
    command = [sys.executable, "-c", NO_THREADS, str(flag), "run", "--name", "n", "--", *RAW_SERVER]
    with WireClient(command) as client:
        client.initialize()
        flag.touch()
        for tool, arguments in calls.items():
            error = client.call(tool, **arguments)["error"]["message"]
            assert ("out of memory or threads" in error, "may have run" in error) == (True, tool == "text")
        assert texts(client.call("text", size=4)["result"]) == ["line"]
        flag.unlink()
        assert all("result" in client.call(tool, **arguments) for tool, arguments in calls.items())


@pytest.mark.parametrize(
    ("garbage", "request_id", "code"),
    [
        (b"hello", None, -32700),
        (b"\x00\xff", None, -32700),
        (b"[]", None, -32600),
        (b'"ping"', None, -32600),
        (b'{"id":5,"method":"ping"}', 5, -32600),
        (b'{"jsonrpc":"2.0","id":5,"method":7}', 5, -32600),
        (b'{"jsonrpc":"2.0","id":5,"method":"ping","params":{', 5, -32700),
    ],
)
def test_garbage_from_the_client_gets_an_error_and_the_connection_goes_on(client, garbage, request_id, code):
    client.write(garbage)
    assert client.answer(request_id)["error"]["code"] == code
    assert client.request("ping")["result"] == {}


def test_two_nested_guards_with_one_name_have_one_retrieval_tool_for_the_ids_of_both():
    flags = ["--name", "n", "--store", "temporary"]
    inner = [*GUARD, "run", *flags, "--max-tool-result-bytes", "20000", "--preview-bytes", "1500", "--"]
    with guarded(*flags, "--max-tool-result-bytes", "2000", server=[*inner, *RAW_SERVER]) as client:
        names = [tool["name"] for tool in client.request("tools/list")["result"]["tools"]]
        assert names.count("read_clipped_n") == 1
        for size in (10_000, 50_000):  # the outer clips the first, and the inner the second
            kept = client.call("text", size=size)["result"]["_meta"]["mcp-guard/clipped"]["id"]
            page = client.call("read_clipped_n", id=kept, offset=-100)["result"]
            assert texts(page)[0] == log_text(size)[-100:]
        assert "unknown or has expired" in texts(client.call("read_clipped_n", id="x" * 16)["result"])[0]
