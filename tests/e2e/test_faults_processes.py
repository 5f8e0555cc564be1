"""Deaths, restarts and shutdowns, on real processes."""

import json
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.clipping.clipping import next_call
from tests.support.processes import is_gone, wait_until
from tests.support.raw_server import log_text
from tests.support.wire_client import GUARD, RAW_SERVER, guarded, texts

STUBBORN = (
    "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(300)"
)
DETACHED = f"import os; os.setsid(); {STUBBORN}"
# A shell that outlives the server, over one child that ignores SIGTERM and one in a session of its own.
TREE = ["sh", "-c", f'"$1" -c "{STUBBORN}" & "$1" -c "{DETACHED}" & "$@"; sleep 300', "sh", *RAW_SERVER]


def server_of(client):
    return psutil.Process(json.loads(texts(client.call("process")["result"])[0])["pid"])


def kill_while_idle(client):
    deaths = client.stderr.count("signal 9")
    server_of(client).kill()
    wait_until(lambda: client.stderr.count("signal 9") > deaths)


def test_a_death_in_a_call_answers_each_request_once_and_sends_no_call_twice(tmp_path):
    log = tmp_path / "log"
    with guarded(server=[*RAW_SERVER, "--log", str(log)]) as client:
        client.initialize()
        slow = client.send_call("sleep", seconds=300)
        other = client.send("future/wait", {"emit": "/dev/null"})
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
    with guarded("--name", "n") as client:
        client.initialize()
        clipped = client.call("text", size=500_000)["result"]
        kill_while_idle(client)
        arguments = {"id": clipped["_meta"]["mcp-guard/clipped"]["id"], **next_call(texts(clipped)[-1])}
        page = texts(client.call("read_clipped_n", **arguments)["result"])[0]
        assert log_text(500_000).startswith(texts(clipped)[0] + page)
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
    with guarded(server=["sh", "-c", 'sleep 300 & exec "$@"', "sh", *RAW_SERVER]) as client:
        (grandchild,) = server_of(client).children()
        assert "status 3" in client.call("die")["error"]["message"]
        wait_until(lambda: is_gone(grandchild))


def test_a_death_in_the_midst_of_an_answer_is_reported_with_its_status():
    half = """read line; printf '{"jsonrpc":"2.0","id":1,"result":{"a'; exit 7"""
    with guarded(server=["sh", "-c", half]) as client:
        assert "status 7" in client.request("ping")["error"]["message"]


def call_line(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode() + b"\n"


@pytest.mark.parametrize("reads", [True, False])
def test_the_last_answer_is_whole_for_a_late_reader_or_else_the_exit_says_so(tmp_path, reads):
    path = tmp_path / "image.json"
    path.write_text(json.dumps({"content": [{"type": "image", "data": "QUJD" * 1_000_000}]}))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GUARD, "run", "--", *RAW_SERVER], **pipes) as guard:
        guard.stdin.write(call_line("reply", path=str(path)))
        guard.stdin.close()
        start = guard.stdout.read(1)
        wait_until(lambda: not psutil.Process(guard.pid).children())
        if reads:
            assert json.loads(start + guard.stdout.read())["result"] == json.loads(path.read_text())
        assert guard.wait(20) == (0 if reads else 1)
        assert (b"incomplete" in guard.stderr.read()) is not reads


def test_closing_stdin_ends_the_guard_though_its_server_reads_nothing():
    with guarded(server=["sleep", "300"]) as client:
        for _ in range(20):
            client.notify("notifications/large", {"data": "x" * 1_000_000})
        client.process.stdin.close()
        assert client.process.wait(30) == 0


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


def test_a_server_that_closes_its_stdout_counts_as_dead():
    with guarded(server=["sh", "-c", "exec sleep 300 >&-"]) as client:
        assert "closed its stdin or stdout" in client.request("ping")["error"]["message"]


def test_a_server_that_keeps_dying_is_started_only_by_requests(tmp_path):
    starts = tmp_path / "starts"
    with guarded(server=["sh", "-c", f"echo >> '{starts}'; exit 4"]) as client:
        wait_until(lambda: "status 4" in client.stderr)
        for _ in range(4):
            assert "status 4" in client.request("ping")["error"]["message"]
        client.process.stdin.close()
        assert client.process.wait(20) == 1
    assert len(starts.read_text()) == 5


def test_requests_are_still_answered_after_stdin_closes():
    def call(request_id, seconds):
        params = {"name": "sleep", "arguments": {"seconds": seconds}}
        return json.dumps({"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params})

    done = subprocess.run(
        [*GUARD, "run", "--", *RAW_SERVER],
        input=f"{call(1, 0.3)}\n{call(2, 300)}",
        text=True,
        capture_output=True,
    )
    quick, slow = map(json.loads, done.stdout.splitlines())
    assert (quick["id"], texts(quick["result"])) == (1, ["line "])
    assert "shutting down" in slow["error"]["message"]
    assert done.returncode == 0


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGINT", "SIGHUP", "stdin", "stdout"])
def test_the_whole_process_tree_ends_with_the_guard(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GUARD, "run", "--", *TREE], **pipes) as guard:
        guard.stdin.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
        guard.stdin.flush()
        assert json.loads(guard.stdout.readline())["result"] == {}
        tree = psutil.Process(guard.pid).children(recursive=True)
        assert len(tree) == 4
        if ending.startswith("SIG"):
            guard.send_signal(signal.Signals[ending])
        else:
            getattr(guard, ending).close()
        assert guard.wait(20) == 0
        wait_until(lambda: all(map(is_gone, tree)))
        assert guard.stderr.read() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tie a child to its parent")
def test_the_server_does_not_outlive_a_killed_guard():
    with guarded(server=["sh", "-c", '"$@"; exec sleep 300', "sh", *RAW_SERVER]) as client:
        shell = server_of(client).parent()
        client.process.kill()
        wait_until(lambda: is_gone(shell))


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
