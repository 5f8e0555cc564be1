import asyncio

import httpx2
import pytest

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES
from mcp_guard.wire.protocol import CAPABILITIES_KEY, SUBSCRIPTION_KEY, VERSION_KEY
from tests.support.http_client import all_messages, messages, notification, request, stateless

pytestmark = pytest.mark.anyio

LOG = notification("notifications/message", {"level": "info", "data": "private"})
WANTS_LOGS = {"io.modelcontextprotocol/logLevel": "info"}


def progress(token, value):
    return notification("notifications/progress", {"progressToken": token, "progress": value})


def update(subscription, data=""):
    return notification("updated", {"data": data, "_meta": {SUBSCRIPTION_KEY: subscription}})


async def ask(front, *posts):
    """The shared upstream, then for each POST its task and the request as it arrived."""
    upstream, pairs = None, []
    for arguments in posts:
        posted = front.post(**arguments)
        upstream = upstream or await front.upstreams.get()
        pairs.append((posted, await upstream.next()))
    return upstream, *pairs


async def test_equal_ids_and_progress_tokens_never_cross(front):
    same = stateless(1, meta={"progressToken": 1})
    upstream, *calls = await ask(front, same, same, same)
    for index, (_, asked) in reversed(list(enumerate(calls))):
        upstream.send(progress(asked["params"]["_meta"]["progressToken"], index))
        upstream.answer(asked, {"index": index})
    for index, (posted, _) in enumerate(calls):
        answer = {"jsonrpc": "2.0", "id": 1, "result": {"index": index}}
        assert await all_messages(await posted) == [progress(1, index), answer]
    assert upstream.scope == ""
    assert front.upstreams.empty()


async def test_equal_subscription_ids_never_cross(front):
    same = stateless("s", "subscriptions/listen")
    upstream, (first, one), (second, other) = await ask(front, same, same)
    upstream.send(update(other["id"], "second"))
    upstream.send(update(one["id"], "first"))
    upstream.answer(one, {"_meta": {SUBSCRIPTION_KEY: one["id"]}})
    upstream.send(notification("notifications/cancelled", {"requestId": other["id"]}))
    assert await all_messages(await first) == [
        update("s", "first"),
        {"jsonrpc": "2.0", "id": "s", "result": {"_meta": {SUBSCRIPTION_KEY: "s"}}},
    ]
    assert await all_messages(await second) == [
        update("s", "second"),
        notification("notifications/cancelled", {"requestId": "s"}),
    ]


async def test_leaving_cancels_and_nothing_late_reaches_the_next_client(front):
    same = stateless(1, meta={"progressToken": 1, **WANTS_LOGS})
    upstream, (posted, left) = await ask(front, same)
    posted.cancel()
    assert await upstream.next() == notification("notifications/cancelled", {"requestId": left["id"]})
    posted = front.post(**same)
    asked = await upstream.next()
    upstream.send(progress(left["params"]["_meta"]["progressToken"], 1))
    upstream.send(LOG)
    upstream.send(LOG, origin=left["id"])
    upstream.answer(left, {"for": "the one who left"})
    upstream.answer(asked)
    assert await all_messages(await posted) == [{"jsonrpc": "2.0", "id": 1, "result": {}}]


async def test_a_posted_cancellation_cannot_end_the_call_of_another_client(front):
    upstream, (_, asked) = await ask(front, stateless(1))
    headers = {"mcp-protocol-version": "2026-07-28"}
    for message in (notification("notifications/cancelled", {"requestId": asked["id"]}), notification("own")):
        assert (await front.http.post("/mcp", json=message, headers=headers)).status_code == 202
    assert await upstream.next() == notification("own")


async def test_a_log_reaches_a_client_only_when_it_can_be_traced_to_its_request(front):
    same = stateless(1, meta=WANTS_LOGS)
    upstream, (first, one), (second, other), (third, last) = await ask(front, same, same, same)
    upstream.send(LOG)
    upstream.send(LOG, origin=other["id"])
    upstream.answer(one)
    upstream.answer(other)
    upstream.send(LOG)
    upstream.answer(last)
    logs = [(await all_messages(await posted))[:-1] for posted in (first, second, third)]
    assert logs == [[], [LOG], [LOG]]


async def test_a_request_from_the_server_is_declined(front):
    upstream, _ = await ask(front, stateless(1))
    upstream.send(request("up", "roots/list"))
    declined = await upstream.next()
    assert (declined["id"], declined["error"]["code"]) == ("up", -32601)


@pytest.mark.parametrize(("code", "status"), [(-32601, 404), (-32021, 400), (-32602, 200), ([], 200)])
async def test_an_error_from_the_server_has_its_http_status(front, code, status):
    upstream, (posted, asked) = await ask(front, stateless(1))
    upstream.send({"jsonrpc": "2.0", "id": asked["id"], "error": {"code": code, "message": "no"}})
    assert (await posted).status_code == status


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        (stateless(1, headers={"mcp-method": "other"}), 400, -32020),
        (stateless(1, "tools/call", {"name": "a"}, headers={"mcp-name": "b"}), 400, -32020),
        (stateless(1, headers={"mcp-protocol-version": "2025-11-25"}), 400, -32020),
        ({"json": stateless(1)["json"]}, 400, -32020),
        ({**stateless(1), "headers": [*stateless(1)["headers"].items(), ("mcp-method", "x")]}, 400, -32020),
        ({**stateless(1), "json": request(1, "tools/list")}, 400, -32602),
        (stateless(1, meta={CAPABILITIES_KEY: 5}), 400, -32602),
        (stateless(1, meta={VERSION_KEY: "2999"}, headers={"mcp-protocol-version": "2999"}), 400, -32022),
        (stateless(1, "initialize"), 404, -32601),
        (stateless(1, "subscriptions/listen", headers={"accept": "application/json"}), 406, -32600),
    ],
)
async def test_a_request_that_breaks_the_rules_is_refused_at_the_front(front, arguments, status, code):
    response = await front.http.post("/mcp", **arguments)
    assert (response.status_code, response.json()["id"], response.json()["error"]["code"]) == (
        status,
        1,
        code,
    )
    assert front.upstreams.empty()


async def test_param_headers_are_checked_against_a_schema_that_is_fetched_and_refreshed(front):
    def tools(**region):
        schema = {"type": "object", "properties": {"region": {"type": "string", **region}}}
        return {"tools": [{"name": "t", "inputSchema": schema}]}

    def call(header):
        params = {"name": "t", "arguments": {"region": "eu"}}
        return stateless(1, "tools/call", params, headers={"mcp-param-region": header})

    upstream, (posted, listing) = await ask(front, call("us"))
    upstream.answer(listing, {"tools": [], "nextCursor": ""})
    upstream.answer(await upstream.next(), tools(**{"x-mcp-header": "Region"}))
    assert (await posted).status_code == 400
    front.post(**call("eu"))
    assert (await upstream.next())["method"] == "tools/call"
    front.post(**call("us"))
    upstream.answer(await upstream.next(), tools())
    assert (await upstream.next())["method"] == "tools/call"


async def test_a_listing_that_never_comes_does_not_hold_a_call(front, monkeypatch):
    monkeypatch.setattr("mcp_guard.transports.http.server.stateless._LISTING_SECONDS", 0.2)
    upstream, _ = await ask(front, stateless(1, "tools/call", {"name": "t"}))
    assert (await upstream.next())["method"] == "tools/call"


async def test_a_client_far_behind_misses_progress_but_not_its_answer(front):
    upstream, (posted, asked) = await ask(front, stateless(1, meta={"progressToken": 1}))
    for _ in range(10):
        upstream.send(progress(asked["id"], "x" * (HIGH_WATER_BYTES // 2)))
        await upstream.endpoint.drain()
    upstream.answer(asked)
    assert ["result" in message for message in await all_messages(await posted)] == [False, False, True]


async def test_a_subscriber_far_behind_is_told_and_its_subscription_ended(front):
    upstream, (posted, asked) = await ask(front, stateless(1, "subscriptions/listen"))
    for _ in range(10):
        upstream.send(update(asked["id"], "x" * (HIGH_WATER_BYTES // 2)))
    assert (await upstream.next())["method"] == "notifications/cancelled"
    *updates, last = await all_messages(await posted)
    assert len(updates) == 2
    assert "reads too slowly" in last["error"]["message"]


async def test_when_too_many_answers_lie_unread_the_longest_stalled_is_dropped(start):
    front = start(max_message_bytes=1024)
    upstream, *calls = await ask(front, *[stateless(1)] * 5)
    for posted, asked in calls:
        upstream.answer(asked, {"data": "x" * (HIGH_WATER_BYTES * 5 // 4)})
        await asyncio.wait([posted])
    with pytest.raises(httpx2.RemoteProtocolError):
        await calls[0][0].result().aread()
    assert "result" in await anext(messages(calls[-1][0].result()))
