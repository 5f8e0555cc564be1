"""Deaths, restarts and shutdowns, on real processes."""

import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.clipping.clipping import next_call
from tests.support.hurried_guard import HURRIED_GUARD
from tests.support.processes import is_gone, wait_until
from tests.support.raw_server import log_text
from tests.support.scripted_servers import python, raw_server_after
from tests.support.wire_client import GUARD, RAW_SERVER, WireClient, guarded, prefix_shown, texts

ON_WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(ON_WINDOWS, reason="needs signals or a POSIX shell")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell")

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
STUBBORN = python("signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(300)")
# A server that outlives its stdin, with two children that ignore SIGTERM. Linux finds one in its own session.
TREE = raw_server_after(
    f"""
import atexit; atexit.register(time.sleep, 300)
for detached in (False, sys.platform == "linux"):
    child = subprocess.Popen({STUBBORN}, stdout=subprocess.PIPE, start_new_session=detached)
    child.stdout.readline()
"""
)


def hurried(server):
    return WireClient([*HURRIED_GUARD, "run", "--", *server])


def server_of(client):
    return psutil.Process(json.loads(texts(client.call("process")["result"])[0])["pid"])


def kill_while_idle(client):
    deaths = client.stderr.count("the server ")
    server_of(client).kill()
    wait_until(lambda: client.stderr.count("the server ") > deaths)


def test_a_death_in_a_call_answers_each_request_once_and_sends_no_call_twice(tmp_path):
    log = tmp_path / "log"
    with guarded(server=[*RAW_SERVER, "--log", str(log)]) as client:
        client.initialize()
        slow = client.send_call("sleep", seconds=300)
        other = client.send("future/wait", {"emit": os.devnull})
        died = client.call("die", status=7)["error"]["message"]
        assert "exited with status 7" in died and "may have run" in died and "is lost" in died
        assert client.answer(slow)["error"]["message"] == died
        assert client.answer(other)["error"]["message"].endswith("exited with status 7.")
        assert texts(client.call("write", content="a")["result"]) == ["ok"]
        assert client.unclaimed == []
    assert log.read_text().count('"die"') == log.read_text().count('"sleep"') == 1


def test_a_restart_replays_the_handshake_the_subscriptions_and_the_log_level(tmp_path):
    log = tmp_path / "log"
    with guarded(server=[*RAW_SERVER, "--log", str(log)]) as client:
        client.initialize("2025-06-18", {"sampling": {}})
        client.request("logging/setLevel", {"level": "debug"})
        client.request("logging/setLevel", {"level": "error"})
        for method, uri in [("subscribe", "a:1"), ("subscribe", "a:2"), ("unsubscribe", "a:1")]:
            client.request(f"resources/{method}", {"uri": uri})
        kill_while_idle(client)
        handshake = json.loads(log.read_text().splitlines()[0])["params"]
        log.unlink()
        assert client.request("ping")["result"] == {}
        assert client.unclaimed == []
    assert [(line["method"], line["params"]) for line in map(json.loads, log.read_text().splitlines())] == [
        ("initialize", handshake),
        ("notifications/initialized", {}),
        ("logging/setLevel", {"level": "error"}),
        ("resources/subscribe", {"uri": "a:2"}),
        ("ping", {}),
    ]


def test_a_stateless_subscription_goes_on_after_a_restart_with_one_acknowledgement(frames):
    meta = b'"params":{"_meta":{"io.modelcontextprotocol/subscriptionId":@ID@}}}'
    emit = frames(
        b'{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged",' + meta,
        b'{"jsonrpc":"2.0","method":"notifications/resources/updated",' + meta,
    )
    with guarded() as client:
        client.send("subscriptions/listen", {"emit": emit})
        kill_while_idle(client)
        client.request("ping")
        methods = [message["method"].rpartition("/")[2] for message in client.unclaimed]
    assert methods == ["acknowledged", "updated", "updated"]


def test_after_an_idle_death_the_next_state_changing_call_alone_is_refused():
    with guarded("--name", "n", "--keep", "head") as client:
        client.initialize()
        clipped = client.call("text", size=500_000)["result"]
        kill_while_idle(client)
        arguments = {"id": clipped["_meta"]["mcp-guard/clipped"]["id"], **next_call(texts(clipped)[0])}
        page = texts(client.call("read_clipped_n", **arguments)["result"])[0]
        assert log_text(500_000).startswith(prefix_shown(clipped) + page)
        assert texts(client.call("search", query="q")["result"]) == ["ok"]
        assert "was restarted" in texts(client.call("write", content="a")["result"])[0]
        assert texts(client.call("write", content="a")["result"]) == ["ok"]


def test_the_servers_own_requests_are_cancelled_when_it_dies():
    with guarded() as client:
        client.send_call("ask", id=0, method="sampling/createMessage")
        assert client.read()["id"] == 0
        client.call("die")
        assert client.unclaimed[0]["params"] == {"requestId": 0}
        client.write({"jsonrpc": "2.0", "id": 0, "result": {}})
        assert None not in json.loads(texts(client.call("seen")["result"])[0])


def test_a_death_is_seen_though_a_grandchild_holds_the_pipe():
    holder = python("time.sleep(300)")
    with guarded(server=raw_server_after(f"subprocess.Popen({holder}, stdout=sys.stdout)")) as client:
        grandchildren = server_of(client).children()
        assert grandchildren
        assert "status 3" in client.call("die")["error"]["message"]
        wait_until(lambda: all(map(is_gone, grandchildren)))


def test_a_death_in_the_midst_of_an_answer_is_reported_with_its_status():
    half = """input(); print('{"jsonrpc":"2.0","id":1,"result":{"a', end=""); sys.exit(7)"""
    with guarded(server=python(half)) as client:
        assert "status 7" in client.request("ping")["error"]["message"]


def call_line(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode() + b"\n"


def server_behind(guard):
    guard.stdin.write(call_line("process"))
    guard.stdin.flush()
    return psutil.Process(json.loads(texts(json.loads(guard.stdout.readline())["result"])[0])["pid"])


@pytest.mark.parametrize("reads", [True, False])
def test_the_last_answer_is_whole_for_a_late_reader_or_else_the_exit_says_so(tmp_path, reads):
    path = tmp_path / "image.json"
    path.write_text(json.dumps({"content": [{"type": "image", "data": "QUJD" * 1_000_000}]}))
    with subprocess.Popen([*(GUARD if reads else HURRIED_GUARD), "run", "--", *RAW_SERVER], **PIPES) as guard:
        server = server_behind(guard)
        guard.stdin.write(call_line("reply", path=str(path)))
        guard.stdin.flush()
        start = guard.stdout.read(1)
        guard.stdin.close()
        wait_until(lambda: is_gone(server))
        if reads:
            assert json.loads(start + guard.stdout.read())["result"] == json.loads(path.read_text())
        assert guard.wait(20) == (0 if reads else 1)
        assert (b"incomplete" in guard.stderr.read()) is not reads


# First the relay is held up after the last message. Then stdin ends where there is no room to read on.
@pytest.mark.parametrize("sizes", [(9_000_000, 9_000_000), (17_000_000, 1)])
def test_closing_stdin_ends_the_guard_though_its_server_reads_nothing(sizes):
    with hurried(python("time.sleep(300)")) as client:
        for size in sizes:
            client.notify("notifications/large", {"data": "x" * size})
        client.process.stdin.close()
        assert client.process.wait(30) == 0


def test_calls_go_on_when_nobody_reads_stderr():
    with subprocess.Popen([*GUARD, "run", "--", *RAW_SERVER], **PIPES) as guard:
        refused = call_line("x" * 200, content="[mcp-guard: 1 bytes cut]")
        for number in range(400):  # their log lines are more than any system's pipe holds
            guard.stdin.write(refused.replace(b"1 bytes", b"%d bytes" % number))
            guard.stdin.flush()
            assert json.loads(guard.stdout.readline())["result"]["isError"]
        guard.stdin.close()
        assert guard.wait(20) == 0
        assert 0 < len(guard.stderr.readlines()) < 400


@posix_only
@pytest.mark.parametrize("closing", ["2>&-", "<&-"])
def test_a_closed_stderr_or_stdin_does_no_harm(closing):
    command = ["sh", "-c", f'"$@" {closing}', "sh", *GUARD, "run", "--", *RAW_SERVER]
    done = subprocess.run(command, input=call_line("text", size=500_000), stdout=subprocess.PIPE, check=True)
    assert (b"mcp-guard/clipped" in done.stdout) is (closing == "2>&-")


def test_a_url_that_cannot_be_reached_is_a_failure():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        command = [*GUARD, "run", "--url", f"http://127.0.0.1:{unserved.getsockname()[1]}/mcp"]
        done = subprocess.run(command, input=call_line("text"), capture_output=True)
    assert done.returncode == 1
    assert "connection refused" in json.loads(done.stdout)["error"]["message"]


@pytest.mark.skipif(ON_WINDOWS, reason="a venv's launcher, or Wine's console, holds the pipe too")
def test_a_server_that_closes_its_stdout_counts_as_dead():
    with hurried(python("os.close(1); time.sleep(300)")) as client:
        assert "closed its stdin or stdout" in client.request("ping")["error"]["message"]


def test_a_server_that_keeps_dying_is_started_only_by_requests(tmp_path):
    starts = tmp_path / "starts"
    with guarded(server=python(f"open({str(starts)!r}, 'a').write('x'); sys.exit(4)")) as client:
        wait_until(lambda: "status 4" in client.stderr)
        for _ in range(3):
            assert "status 4" in client.request("ping")["error"]["message"]
        client.process.stdin.close()
        assert client.process.wait(20) == 1
    assert len(starts.read_text()) == 4


def test_requests_are_still_answered_after_stdin_closes():
    with hurried(RAW_SERVER) as client:
        client.call("text", size=1)
        quick, slow = client.send_call("sleep", seconds=0.2), client.send_call("sleep", seconds=300)
        client.process.stdin.close()
        assert texts(client.answer(quick)["result"]) == ["line "]
        assert "shutting down" in client.answer(slow)["error"]["message"]
        assert client.process.wait(20) == 0


@pytest.mark.parametrize(
    "ending",
    [
        *(pytest.param(name, marks=posix_only) for name in ("SIGTERM", "SIGINT", "SIGHUP")),
        "stdin",
        pytest.param("stdout", marks=linux_only),
    ],
)
def test_the_whole_process_tree_ends_with_the_guard(ending):
    with subprocess.Popen([*HURRIED_GUARD, "run", "--", *TREE], **PIPES) as guard:
        server = server_behind(guard)
        tree = [server, *server.children(recursive=True)]
        assert len(tree) >= 3
        if ending.startswith("SIG"):
            guard.send_signal(signal.Signals[ending])
        else:
            getattr(guard, ending).close()
        assert guard.wait(20) == 0
        wait_until(lambda: all(map(is_gone, tree)))
        assert guard.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS cannot tie a child to its parent")
def test_the_server_does_not_outlive_a_killed_guard():
    lingering = raw_server_after("import atexit; atexit.register(time.sleep, 300)")
    with guarded(server=TREE if ON_WINDOWS else lingering) as client:  # there, nor does the rest of its tree
        server = server_of(client)
        tree = [server, *server.children(recursive=True)]
        client.process.kill()
        wait_until(lambda: all(map(is_gone, tree)))


@posix_only
def test_a_signal_ends_a_guard_that_waits_for_stdin_in_a_thread(tmp_path):
    path = tmp_path / "out"
    with (
        path.open("wb") as file,
        subprocess.Popen([*GUARD, "run", "--", *RAW_SERVER], stdin=subprocess.PIPE, stdout=file) as guard,
    ):
        guard.stdin.write(call_line("text", size=4))
        guard.stdin.flush()
        wait_until(path.read_bytes)
        guard.terminate()
        assert guard.wait(20) == 0
