"""`run --listen` as a process, with many clients."""

import asyncio
import json
import os
import socket
import subprocess
from pathlib import Path

import anyio
import psutil
import pytest

from tests.support.http_client import INITIALIZE, HttpClient, connect, open_client, request
from tests.support.http_server import http_server
from tests.support.listening import listening
from tests.support.processes import wait_until
from tests.support.wire_client import GUARD, RAW_SERVER, texts

pytestmark = pytest.mark.anyio

RAW = ("--name", "raw", "--", *RAW_SERVER)


def at_full_size(*values):
    """A case that takes long, as each session is a process."""
    return pytest.param(*values, marks=pytest.mark.interop)


def says(text):
    return {"content": [{"type": "text", "text": text}]}


def store_files(process):
    """The open files that have no name, past stderr. Only Linux shows them."""
    files = Path(f"/proc/{process.pid}/fd").glob("*")
    return [file for file in files if int(file.name) > 2 and "(deleted)" in os.path.realpath(file)]


def run(*arguments):
    command = [*GUARD, "run", *arguments, *RAW]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60)


@pytest.fixture(scope="module")
def guard():
    with listening(*RAW) as guard:
        yield guard


@pytest.mark.parametrize(
    ("kind", "count"),
    [("stateless", 50), ("session", 8), ("sse", 8), at_full_size("session", 50), at_full_size("sse", 50)],
)
async def test_many_clients_with_equal_ids_each_get_their_own_answers(guard, kind, count):
    everyone = asyncio.Barrier(count)

    async def converse(name):
        async with open_client(guard.url, kind) as client:
            await everyone.wait()
            answers = [await client.call("reply", result=says(f"{name} {turn}")) for turn in range(5)]
            if kind == "session":
                await client.http.delete("/mcp", headers=client.headers)
        return [texts(answer["result"])[0] for answer in answers]

    heard = await asyncio.gather(*map(converse, range(count)))
    assert heard == [[f"{name} {turn}" for turn in range(5)] for name in range(count)]


async def test_sessions_have_their_own_servers_and_stateless_clients_share_one(guard):
    pids = []
    for kind in ("session", "session", "sse", "stateless", "stateless"):
        async with open_client(guard.url, kind) as client:
            pids.append(json.loads(texts((await client.call("process"))["result"])[0])["pid"])
    assert len(set(pids)) == 4
    assert pids[3] == pids[4]


@pytest.mark.parametrize("owner", ["session", "sse", "stateless"])
@pytest.mark.parametrize("reader", ["session", "sse", "stateless"])
async def test_only_stateless_clients_can_read_each_others_clipped_results(guard, owner, reader):
    async with open_client(guard.url, owner) as first, open_client(guard.url, reader) as second:
        clipped = (await first.call("text", size=1_000_000))["result"]["_meta"]["mcp-guard/clipped"]
        pages = [await client.call("read_clipped_raw", id=clipped["id"]) for client in (first, second)]
    readable = [texts(page["result"])[0].startswith("line 0000000") for page in pages]
    assert readable == [True, owner == reader == "stateless"]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("count", [10, at_full_size(200)])
async def test_abandoned_sessions_leave_nothing_behind(count):
    async def abandon(kind):
        async with open_client(guard.url, kind) as client:
            result = (await client.call("text", size=200_000))["result"]
            assert result["_meta"]["mcp-guard/clipped"]["id"]

    async def abandon_many(kinds):
        for kind in kinds:
            await abandon(kind)
        await anyio.to_thread.run_sync(wait_until, lambda: not process.children(recursive=True))

    with listening("--session-idle-seconds", 2, "--max-sessions", 200, *RAW) as guard:
        process = psutil.Process(guard.process.pid)
        await abandon_many(["sse"])  # opens all that stays open
        descriptors = process.num_fds()
        await abandon_many((["session"] * 4 + ["sse"]) * (count // 5))
        wait_until(lambda: process.num_fds() <= descriptors)
        wait_until(lambda: not store_files(process))


async def test_several_servers_are_served_to_each_kind_of_session(tmp_path):
    config = tmp_path / "servers.toml"
    server = f"command = {json.dumps(RAW_SERVER[0])}\nargs = {json.dumps(RAW_SERVER[1:])}\n"
    config.write_text(f"[servers.one]\n{server}[servers.two]\n{server}")
    with listening("--config", config) as guard:
        for kind in ("session", "sse"):
            async with open_client(guard.url, kind) as client:
                tools = (await client.request("tools/list"))["result"]["tools"]
                names = [tool["name"] for tool in tools if tool["name"].endswith("__reply")]
                answers = [await client.call(name, result=says(kind)) for name in names]
            assert [texts(answer["result"]) for answer in answers] == [[kind], [kind]]


async def test_the_token_is_demanded_and_never_goes_to_a_child():
    with listening(*RAW, env={"MCP_GUARD_AUTH_TOKEN": "open-sesame"}) as guard:
        async with connect(guard.url) as http:
            client = HttpClient(http, "session")
            assert "auth_token" in (await client.call("process"))["error"]["message"]
            http.headers["authorization"] = "Bearer open-sesame"
            await client.initialize()
            [environment] = texts((await client.call("process"))["result"])
        assert "PATH" in environment
        assert "open-sesame" not in environment + guard.stderr


async def test_the_token_never_goes_to_a_remote_server():
    with (
        http_server() as server,
        listening("--url", server.url, "--header", "X-Own: ours", env={"MCP_GUARD_AUTH_TOKEN": "t"}) as guard,
    ):
        async with connect(guard.url) as http:
            http.headers["authorization"] = "Bearer t"
            assert "result" in await HttpClient(http, "session").request("initialize", INITIALIZE)
    assert {(seen.headers["x-own"], seen.headers["authorization"]) for seen in server.seen} == {
        ("ours", None)
    }


async def test_it_binds_to_loopback_and_turns_away_a_foreign_origin(guard):
    assert guard.url.startswith("http://127.0.0.1:")
    async with connect(guard.url) as http:
        foreign = {"origin": "https://example.com"}
        response = await http.post("/mcp", json=request(1, "initialize", INITIALIZE), headers=foreign)
    assert response.status_code == 403


def test_it_refuses_to_start_beyond_loopback_without_a_token():
    refused = run("--listen", "0.0.0.0:0")
    assert refused.returncode == 2
    assert "MCP_GUARD_AUTH_TOKEN" in refused.stderr


def test_a_host_that_is_no_name_is_bad_usage():
    refused = run("--listen", "a..b:0")
    assert refused.returncode == 2
    assert "'a..b' is not a host name" in refused.stderr


def test_a_port_that_is_taken_is_named_in_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        failed = run("--listen", port)
    assert failed.returncode == 1
    [line] = failed.stderr.splitlines()
    assert port in line


async def test_only_a_stateless_request_has_the_sdk_imported():
    def has_sdk():
        return "mcp" in {line.rpartition("|")[2].strip() for line in guard.stderr.splitlines()}

    with listening(*RAW, env={"PYTHONPROFILEIMPORTTIME": "1"}) as guard:
        for kind in ("session", "sse", "stateless"):
            async with open_client(guard.url, kind) as client:
                assert "result" in await client.call("text", size=4)
            assert has_sdk() == (kind == "stateless")
