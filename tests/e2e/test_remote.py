"""`--url`, with the guard as a real process."""

import os
import socket
import subprocess
from contextlib import ExitStack, nullcontext
from urllib.parse import urlsplit

import pytest

from tests.support.http_client import notification
from tests.support.http_server import http_server
from tests.support.sdk_client import python_client
from tests.support.sdk_process import sdk_server
from tests.support.wire_client import GUARD, STATELESS_META, WireClient, text_bytes, texts


def guarding(url, *flags, **popen):
    return WireClient([*GUARD, "run", "--url", url, *flags], **popen)


def words(response):
    return response["error"]["message"] if "error" in response else " ".join(texts(response["result"]))


@pytest.fixture(scope="module")
def url():
    with sdk_server() as url:
        yield url


@pytest.mark.parametrize(("transport", "revision"), [("http", "2026-07-28"), ("sse", "2025-11-25")])
def test_a_client_that_probes_first_ends_up_in_an_era_that_the_server_has(url, transport, revision):
    with (
        sdk_server("sse") if transport == "sse" else nullcontext(url) as url,
        python_client([*GUARD, "run", "--url", url], "auto") as client,
    ):
        assert client.greeting["revision"] == revision
        assert text_bytes(client.call("text", size=3_000_000)) <= 131_072
        assert texts(client.call("sample", prompt="hello")) == ["a sampled reply"]


def test_a_first_stateless_call_gets_its_mirrored_header_and_one_from_a_variable(url):
    environment = {**os.environ, "THE_KEY": "opened"}
    with guarding(url, "--header-env", "X-Key=THE_KEY", env=environment) as client:

        def call(name, /, **arguments):
            params = {"name": name, "arguments": arguments, "_meta": STATELESS_META}
            return words(client.request("tools/call", params))

        assert call("regional", region="eu") == "eu eu"
        assert call("header", name="x-key") == "opened"


@pytest.mark.parametrize("transport", ["http", pytest.param("sse", marks=pytest.mark.interop)])
def test_a_server_that_dies_in_a_call_is_reported_and_reached_again(transport):
    with ExitStack() as later:
        with sdk_server(transport) as url:
            client = later.enter_context(guarding(url))
            client.initialize()
            running = client.send_call("slow")
            client.call("slow_state", until="running")
        assert "may have" in words(client.answer(running))
        assert "refused" in words(client.call("echo", message="hi"))
        with sdk_server(transport, port=urlsplit(url).port):
            assert words(client.call("echo", message="hi")) == "hi"
            assert words(client.call("slow_state")) == "unknown"


def test_an_expired_session_is_opened_again_and_the_model_is_told_before_it_writes():
    ran = []

    def script(post):
        if post.method == "tools/list":
            tools = [{"name": "write", "inputSchema": {"type": "object"}}]
            post.answer({"tools": tools})
        elif post.method == "tools/call" and post.headers["mcp-session-id"] == "session-1" and ran:
            post.reply(404)
        else:
            ran.extend([post.headers["mcp-session-id"]] if post.method == "tools/call" else [])
            post.as_usual()

    with http_server(script) as server, guarding(server.url) as client:
        client.initialize()
        client.call("write")
        told = client.call("write")["result"]
        assert told["isError"] and "lost" in texts(told)[0]
        assert not client.call("write")["result"].get("isError")
    assert ran == ["session-1", "session-2"]
    assert server.methods.count("notifications/initialized") == 2


def test_a_server_that_expires_every_session_gives_an_error_and_no_loop():
    def script(post):
        post.reply(404) if post.method == "ping" else post.as_usual()

    with http_server(script) as server, guarding(server.url) as client:
        client.initialize()
        assert "ended the session" in words(client.request("ping"))
    assert server.methods.count("initialize") == 2


def test_a_result_that_is_too_large_or_broken_is_answered_and_the_next_call_works():
    def script(post):
        size = post.message["params"]["arguments"]["size"]
        post.stream()
        post.event(b"a banner")
        content = b'[{"type":"text","text":"\\ud83d%b"}]' % (b"x" * size)
        post.event(b'{"jsonrpc":"2.0","result":{"content":%b},"id":%d}' % (content, post.message["id"]))

    with http_server(call=script) as server, guarding(server.url, "--max-message-bytes", "10000") as client:
        client.initialize()
        assert "max_message_bytes" in words(client.call("tool", size=20_000))
        assert words(client.call("tool", size=1)) == "\ufffdx"
        assert client.unclaimed == []


def test_a_server_that_cannot_be_reached_is_named_without_the_secrets_in_its_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with guarding(f"http://user:secret@{address}/secret?key=secret") as client:
            error = words(client.initialize())
            assert address in error and "refused" in error
            assert "secret" not in error + client.stderr


@pytest.mark.parametrize("leave", [lambda process: process.stdin.close(), subprocess.Popen.terminate])
def test_the_session_is_ended_when_the_guard_leaves(leave):
    with http_server() as server, guarding(server.url) as client:
        client.initialize()
        client.request("ping")
        leave(client.process)
        client.process.wait(30)
    assert [seen.verb for seen in server.seen].count("DELETE") == 1


def test_a_plain_remote_server_is_guarded_without_importing_the_sdk():
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    with http_server() as server, guarding(server.url, env=environment) as client:
        assert "result" in client.request("tools/call", {"name": "tool", "_meta": STATELESS_META})
        imported = {line.rpartition("|")[2].strip() for line in client.stderr.splitlines()}
    assert "httpx2" in imported and "mcp" not in imported


def test_a_subscription_outlives_a_restart_of_the_server():
    def script(post):
        post.stream()
        meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": post.message["id"]}}
        post.event(notification("notifications/subscriptions/acknowledged", meta))
        if len(server.seen) > 1:
            post.event(notification("notifications/tools/list_changed", meta))

    with http_server(script) as server, guarding(server.url) as client:
        client.send("subscriptions/listen", {"notifications": {}, "_meta": STATELESS_META})
        heard = [client.read().get("method") for _ in range(2)]
    assert heard == ["notifications/subscriptions/acknowledged", "notifications/tools/list_changed"]
