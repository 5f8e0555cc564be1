"""Faults on either side of `run --listen`, for each kind of client."""

import asyncio
import json
import signal
import sys
from contextlib import AsyncExitStack

import anyio
import psutil
import pytest

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES
from tests.support.http_client import INITIALIZE, notification, open_client, request
from tests.support.hurried_guard import HURRIED_GUARD
from tests.support.listening import listening
from tests.support.processes import is_gone, wait_until
from tests.support.sdk_client import RequestFailed, python_client
from tests.support.wire_client import RAW_SERVER, text_bytes, texts

pytestmark = pytest.mark.anyio

KINDS = ("session", "stateless", "sse")
LIMIT = 2_000_000
CAP = 131_072


@pytest.fixture(scope="module")
def guard():
    with listening("--name", "raw", "--max-message-bytes", LIMIT, "--", *RAW_SERVER) as guard:
        yield guard


@pytest.fixture(params=KINDS)
async def client(guard, request):
    async with open_client(guard.url, request.param) as client:
        yield client


async def goes_on(client):
    return texts((await client.call("text", size=4))["result"]) == ["line"]


def complaint(answer):
    """The words of an error, in either form that it may take."""
    if "error" in answer:
        return answer["error"]["message"]
    assert answer["result"]["isError"]
    return "\n".join(texts(answer["result"]))


@pytest.mark.parametrize(
    ("garbage", "code"),
    [(b"hello", -32700), (b"\xff\xfe{", -32700), (b"[]", -32600), (b"42", -32600), (b'{"id":1}', -32600)],
)
async def test_garbage_gets_an_error_and_the_connection_goes_on(client, garbage, code):
    response = await client.post(garbage)
    assert (response.status_code, response.json()["error"]["code"]) == (400, code)
    assert await goes_on(client)


async def test_a_request_over_the_limit_is_refused_and_the_connection_goes_on(client):
    assert "max_message_bytes" in complaint(await client.call("write", content="x" * LIMIT))
    assert await goes_on(client)


@pytest.mark.parametrize(("path", "mode"), [("/mcp", "legacy"), ("/mcp", "auto"), ("/sse", "legacy")])
def test_the_sdk_client_goes_on_after_a_request_over_the_limit(guard, path, mode):
    with python_client(guard.url + path, mode) as client:
        with pytest.raises(RequestFailed, match="max_message_bytes"):
            client.call("write", content="x" * LIMIT)
        assert texts(client.call("text", size=4)) == ["line"]


async def test_a_batch_gets_one_batch_with_each_result_capped(guard):
    call = {"name": "text", "arguments": {"size": 1_000_000}}
    async with open_client(guard.url, "session") as client:
        response = await client.post([request("a", "tools/call", call), request("b"), 5])
    answers = {answer["id"]: answer for answer in response.json()}
    assert answers.keys() == {"a", "b", None}
    assert text_bytes(answers["a"]["result"]) <= CAP


async def test_an_answer_over_the_limit_becomes_an_error_and_the_connection_goes_on(client):
    assert "max_message_bytes" in complaint(await client.call("text", size=LIMIT))
    assert await goes_on(client)


@pytest.mark.parametrize("value", [b"12345678901234567890123", b"1.10", b"NaN", rb'"\ud800"', b'"\xff"'])
async def test_odd_arguments_are_forwarded_as_sent_or_refused(client, value):
    arguments = client.post_arguments("tools/call", {"name": "write", "arguments": {"content": "", "n": "@"}})
    body = json.dumps(arguments["json"]).encode().replace(b'"@"', value)
    response = await client.http.post(client.path, content=body, headers=arguments["headers"])
    answer = json.loads(await anext(client.events)) if client.kind == "sse" else response.json()
    if value[:1].isdigit() or ("result" in answer and not answer["result"].get("isError")):
        assert value in answer["result"]["_meta"]["line"].encode()
    else:
        assert complaint(answer)


async def test_broken_output_from_the_server_stays_off_the_wire(client, tmp_path):
    output = tmp_path / "output"
    answer = b'{"jsonrpc":"2.0","result":{"content":[{"type":"text","text":"\\ud800%b"}]},\r"id":@ID@}\r\n'
    output.write_bytes(b"a banner\n{broken\n" + answer % (b"x" * 1_000_000) + answer % b"again")
    result = (await client.call("emit", path=str(output)))["result"]
    assert texts(result)[1].startswith("\ufffdxxx")
    assert text_bytes(result) <= CAP
    assert await goes_on(client)


async def test_a_death_is_reported_and_the_server_restarted_with_clipped_results_kept(client):
    clipped = (await client.call("text", size=1_000_000))["result"]["_meta"]["mcp-guard/clipped"]
    assert "status 7" in complaint(await client.call("die", status=7))
    page = await client.call("read_clipped_raw", id=clipped["id"])
    assert texts(page["result"])[0].startswith("line 0000000")
    assert await goes_on(client)


async def test_a_slow_call_holds_up_no_other(client):
    sleep = client.post_arguments("tools/call", {"name": "sleep", "arguments": {"seconds": 600}})
    await client.call("seen")
    slow = asyncio.create_task(client.http.post(client.path, **sleep))
    while "tools/call sleep" not in texts((await client.call("seen"))["result"])[0]:
        pass
    assert await goes_on(client)
    await client.post(notification("notifications/cancelled", {"requestId": sleep["json"]["id"]}))
    slow.cancel()


async def test_a_server_that_cannot_start_is_named_to_each_kind_of_client(tmp_path):
    with listening("--", tmp_path / "no-such-server") as guard:
        async with open_client(guard.url, "stateless") as client:
            assert "no-such-server" in complaint(await client.request("tools/list"))
            refused = await client.http.post("/mcp", json=request(1, "initialize", INITIALIZE))
            assert "no-such-server" in complaint(refused.json())


FLOOD = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    if asked.get("method") == "flood":
        params = {"progressToken": asked["params"]["_meta"]["progressToken"], "message": "x" * 100_000}
        report = json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
        for _ in range(1000):
            print(report, flush=True)
            print(end=".", file=open(asked["params"]["tally"], "a"))
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": {}}), flush=True)
"""


@pytest.fixture(scope="module")
def flooding_guard():
    with listening("--shutdown-seconds", 0, "--", sys.executable, "-c", FLOOD, guard=HURRIED_GUARD) as guard:
        yield guard


@pytest.mark.parametrize("kind", KINDS)
async def test_a_flood_for_a_client_that_does_not_read_stalls_nobody_else(flooding_guard, kind, tmp_path):
    tally = tmp_path / "tally"
    tally.touch()
    url = flooding_guard.url
    async with open_client(url, kind) as slow, open_client(url, kind) as other:
        arguments = slow.post_arguments("flood", {"_meta": {}, "tally": str(tally)})
        arguments["json"]["params"]["_meta"]["progressToken"] = 1
        async with slow.http.stream("POST", slow.path, **arguments):
            sent = 0
            while sent < 100 or sent != tally.stat().st_size:
                sent = tally.stat().st_size
                for _ in range(50):
                    assert "result" in await other.request("ping")
    # A session's server is made to wait. The shared one cannot be, so its progress is dropped.
    assert (sent == 1000) == (kind == "stateless")


async def test_on_sigterm_the_running_call_of_each_kind_of_client_finishes(tmp_path):
    log = tmp_path / "log"
    with listening("--shutdown-seconds", 100, "--", *RAW_SERVER, "--log", log) as guard:
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(open_client(guard.url, kind)) for kind in KINDS]
            assert all([await goes_on(client) for client in clients])
            children = psutil.Process(guard.process.pid).children()
            calls = asyncio.gather(*(client.call("sleep", seconds=1) for client in clients))
            await anyio.to_thread.run_sync(wait_until, lambda: log.read_text().count('"sleep"') == 3)
            guard.process.terminate()
            assert [texts(answer["result"]) for answer in await calls] == [["line "]] * 3
        assert guard.process.wait(30) == 0
        assert [is_gone(child) for child in children] == [True] * 3


@pytest.mark.parametrize(
    ("name", "kinds"), [("SIGTERM", KINDS), ("SIGINT", ["session"]), ("SIGHUP", ["sse"])]
)
async def test_a_signal_ends_every_process_tree(name, kinds):
    through_a_shell = ["sh", "-c", 'sleep 600 & "$@"; true', "sh", *RAW_SERVER]
    with listening("--", *through_a_shell, guard=HURRIED_GUARD) as guard:
        async with AsyncExitStack() as stack:
            for kind in kinds:
                client = await stack.enter_async_context(open_client(guard.url, kind))
                await client.request("tools/list")
            tree = psutil.Process(guard.process.pid).children(recursive=True)
            assert len(tree) == 3 * len(kinds)
            guard.process.send_signal(getattr(signal, name))
            assert guard.process.wait(30) == 0
        assert wait_until(lambda: all(map(is_gone, tree)))
        assert "Traceback" not in guard.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a child to its parent")
async def test_no_server_outlives_sigkill():
    with listening("--", "sh", "-c", '"$@"; exec sleep 600', "sh", *RAW_SERVER) as guard:
        async with open_client(guard.url, "session"), open_client(guard.url, "session"):
            children = psutil.Process(guard.process.pid).children()
            assert len(children) == 2
            guard.process.kill()
        assert wait_until(lambda: all(map(is_gone, children)))


async def test_an_abandoned_session_ends_though_its_server_has_stopped_reading():
    """The first body fills the server's pipe, the second the session's queue, and the third waits."""
    with listening("--session-idle-seconds", 1, "--", *RAW_SERVER, guard=HURRIED_GUARD) as guard:
        async with open_client(guard.url, "session") as client:
            [child] = psutil.Process(guard.process.pid).children()
            child.suspend()
            large = notification("note", {"text": "x" * (HIGH_WATER_BYTES + (2 << 20))})
            assert [(await client.post(large)).status_code for _ in range(2)] == [202, 202]
            with anyio.move_on_after(0.2):
                await client.post(request(9))
        assert wait_until(lambda: is_gone(child), 30)
