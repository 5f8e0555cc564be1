"""What the stateless era posts again, and what it does not."""

import json
import threading

import pytest

from mcp_guard.wire.message import request
from tests.support.http_server import http_server
from tests.support.wire_client import STATELESS_META

from .talk import ask, call, cancel, happens, hear, remote

pytestmark = pytest.mark.anyio

LISTEN = request(1, "subscriptions/listen", {"notifications": {}, "_meta": STATELESS_META})
ACKNOWLEDGED = {"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged"}
CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
ENDED = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
MARKED = {
    "name": "tool",
    "inputSchema": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
}


def streams(*events):
    def step(post):
        post.stream()
        for event in events:
            post.event(event)

    return step


def in_turn(*steps):
    left = list(steps)
    return lambda post: left.pop(0)(post)


async def test_a_subscription_that_breaks_is_opened_again_once_the_server_is_back():
    script = in_turn(
        streams(ACKNOWLEDGED), lambda post: post.reply(503), lambda post: post.hang_up(), streams(CHANGED)
    )
    with http_server(script) as server:
        async with remote(server.url) as endpoint:
            assert (await ask(endpoint, LISTEN)).method == ACKNOWLEDGED["method"]
            assert (await hear(endpoint)).method == CHANGED["method"]
    assert {seen.body for seen in server.seen} == {LISTEN.raw}


async def test_a_subscription_that_was_never_acknowledged_fails():
    with http_server(streams()) as server:
        async with remote(server.url) as endpoint:
            assert "without an answer" in (await ask(endpoint, LISTEN)).reason
    assert len(server.seen) == 1


async def test_a_subscription_that_is_refused_the_second_time_fails_with_the_cause():
    with http_server(in_turn(streams(ACKNOWLEDGED), lambda post: post.reply(403))) as server:
        async with remote(server.url) as endpoint:
            await ask(endpoint, LISTEN)
            assert "403" in (await hear(endpoint)).reason


@pytest.mark.parametrize("ended_by", ["server", "client"])
async def test_a_subscription_that_was_ended_stays_so(ended_by):
    """A second one, opened later, shows when the first would have come back."""
    ending = [ENDED] if ended_by == "server" else []
    back = threading.Event()
    script = in_turn(streams(ACKNOWLEDGED, *ending), *[streams(ACKNOWLEDGED)] * 2, lambda _: back.set())
    with http_server(script) as server:
        async with remote(server.url) as endpoint:
            await ask(endpoint, LISTEN)
            await hear(endpoint) if ending else endpoint.send(cancel(1))
            endpoint.send(LISTEN.replace(id=2))
            await happens(back)
    assert [json.loads(seen.body)["id"] for seen in server.seen][:4] == [1, 2, 2, 2]


def demands_the_header(status, last_page):
    def script(post):
        if post.method == "tools/list":
            last_page(post) if "cursor" in post.message["params"] else post.answer({"nextCursor": ""})
        elif "mcp-param-region" in post.headers:
            post.answer()
        else:
            error = {"code": -32020, "message": "a header is missing"}
            post.reply(status, {"jsonrpc": "2.0", "id": post.message["id"], "error": error})

    return script


async def test_a_call_that_is_turned_away_for_a_missing_header_is_posted_with_it():
    with http_server(demands_the_header(400, lambda post: post.answer({"tools": [MARKED]}))) as server:
        async with remote(server.url) as endpoint:
            answer = await ask(endpoint, call(1, meta=STATELESS_META, region="eu"))
    assert (answer.id, answer.is_error) == (1, False)
    assert server.methods == ["tools/call", "tools/list", "tools/list", "tools/call"]
    assert server.seen[-1].headers["mcp-param-region"] == "eu"


@pytest.mark.parametrize(
    ("status", "last_page"),
    [
        (400, lambda post: post.answer({"tools": []})),
        (400, lambda post: post.reply(500)),
        (200, lambda post: post.answer({"tools": [MARKED]})),
        (500, lambda post: post.answer({"tools": [MARKED]})),
    ],
)
async def test_it_is_not_posted_again_with_the_same_headers_or_if_it_may_have_run(status, last_page):
    with http_server(demands_the_header(status, last_page)) as server:
        async with remote(server.url) as endpoint:
            answer = await ask(endpoint, call(1, meta=STATELESS_META, region="eu"))
    assert (answer.id, answer.is_error) == (1, True)
    assert server.methods.count("tools/call") == 1


@pytest.mark.parametrize("as_events", [False, True])
async def test_a_tool_with_an_invalid_mark_is_left_out_and_the_rest_stay_as_written(as_events, caplog):
    name = f"bad-{as_events}"
    bad = {"name": name, "inputSchema": {"properties": {"a": {"type": "string", "x-mcp-header": "a b"}}}}
    kept = b'%b,{"name":"plain","n":1.10},7' % json.dumps(MARKED).encode()
    listing = b'{"jsonrpc":"2.0","id":1,"result":{"tools":[%b],"nextCursor":"c"}}'
    sent = listing % b"%b, %b" % (json.dumps(bad).encode(), kept)
    with http_server(streams(sent) if as_events else lambda post: post.reply(200, sent)) as server:
        async with remote(server.url) as endpoint:
            for _ in range(2):
                assert (
                    await ask(endpoint, request(1, "tools/list", {"_meta": STATELESS_META}))
                ).raw == listing % kept
            # The handshake era has no such headers.
            assert (await ask(endpoint, request(1, "tools/list"))).raw == sent
    assert caplog.text.count(f"the tool '{name}' is left out") == 1
    assert "'a b' is not an RFC 9110 token" in caplog.text
