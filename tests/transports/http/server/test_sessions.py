import asyncio
import gc
import json
import weakref

import pytest

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES
from mcp_guard.transports.http.server import exchange
from tests.support.http_client import (
    INITIALIZE,
    all_messages,
    event_data,
    lines,
    messages,
    notification,
    request,
)

pytestmark = pytest.mark.anyio

LOG = notification("notifications/message", {"level": "info", "data": "hello"})
CHANGED = notification("notifications/tools/list_changed")


def answer(request_id):
    return {"jsonrpc": "2.0", "id": request_id, "result": {}}


async def test_bytes_pass_unchanged_both_ways_and_a_lone_answer_is_plain_json(front):
    session, upstream = await front.session()
    asked = b'{ "method":"x", "extra":1.10, "jsonrpc":"2.0",\r\n"id":12345678901234567890123}'
    answered = b'{"result":{"n":0.10000000000000000001}, "jsonrpc":"2.0","id":12345678901234567890123}'
    posted = front.post(content=asked, headers=session)
    assert (await upstream.arrivals.get()).raw == asked
    upstream.send(answered)
    response = await posted
    assert (response.headers["content-type"], await response.aread()) == ("application/json", answered)


async def test_each_session_has_its_own_connection_and_a_secret_part_of_the_store(front):
    (first, one), (second, other) = await front.session(), await front.session()
    assert one.endpoint is not other.endpoint
    assert len({one.scope, other.scope, "", *first.values(), *second.values()}) == 5


async def test_progress_and_traced_messages_go_on_the_response_of_their_call(front):
    session, upstream = await front.session()
    first = front.post(json=request(1, "x", {"_meta": {"progressToken": "p"}}), headers=session)
    await upstream.next()
    second = front.post(json=request(2), headers=session)
    await upstream.next()
    progress = notification("notifications/progress", {"progressToken": "p", "progress": 1})
    upstream.send(progress)
    upstream.send(json.dumps(LOG, indent=2).encode(), origin=1)
    upstream.send(answer(2))
    upstream.send(answer(1))
    assert await all_messages(await first) == [progress, LOG, answer(1)]
    assert await all_messages(await second) == [answer(2)]


async def test_a_servers_batch_that_answers_several_posts_is_split_among_them(front):
    session, upstream = await front.session()
    first = front.post(json=request(1), headers=session)
    await upstream.next()
    second = front.post(json=request(2), headers=session)
    await upstream.next()
    upstream.send([answer(1), LOG, answer(2)])
    async with asyncio.timeout(20):
        assert await all_messages(await first) == [answer(1)]
        assert await all_messages(await second) == [LOG, answer(2)]


async def test_a_request_from_the_server_needs_no_get_stream(front):
    session, upstream = await front.session()
    posted = front.post(json=request(1), headers=session)
    await upstream.next()
    upstream.send(request(1, "roots/list"))
    assert await anext(messages(await posted)) == request(1, "roots/list")
    assert (await front.http.post("/mcp", json=answer(1), headers=session)).status_code == 202
    assert await upstream.next() == answer(1)


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_what_the_server_says_while_nothing_is_open_comes_on_the_next_response(front, method):
    session, upstream = await front.session()
    upstream.send(CHANGED)
    upstream.send(request(7, "roots/list"))
    stream = messages(await front.begin(method, "/mcp", json=request(1), headers=session))
    assert [await anext(stream), await anext(stream)] == [CHANGED, request(7, "roots/list")]


async def test_only_the_newest_of_a_flood_is_held_for_a_client_with_nothing_open(front):
    session, upstream = await front.session()
    for number in range(40):
        upstream.send(notification("n", {"number": number, "data": "x" * (HIGH_WATER_BYTES // 10)}))
    posted = front.post(json=request(1), headers=session)
    upstream.answer(await upstream.next())
    *held, _ = await all_messages(await posted)
    assert [message["params"]["number"] for message in held] == list(range(31, 40))


async def test_logs_stay_ahead_of_the_answer_and_changes_go_on_the_get_stream(front):
    session, upstream = await front.session()
    stream = messages(await front.begin("GET", "/mcp", headers=session))
    posted = front.post(json=request(1), headers=session)
    await upstream.next()
    for message in (LOG, CHANGED, answer(1)):
        upstream.send(message)
    assert await all_messages(await posted) == [LOG, answer(1)]
    assert await anext(stream) == CHANGED


async def test_a_client_that_accepts_only_json_gets_only_its_answer(front):
    session, upstream = await front.session()
    posted = front.post(json=request(1), headers={**session, "accept": "application/json"})
    await upstream.next()
    upstream.send(LOG, origin=1)
    upstream.send(answer(1))
    assert json.loads(await (await posted).aread()) == answer(1)


async def test_a_silent_call_gets_its_headers_and_keep_alives(front, monkeypatch):
    session, upstream = await front.session()
    monkeypatch.setattr(exchange, "KEEP_ALIVE_SECONDS", 0.01)
    stream = lines(await front.post(json=request(1), headers=session))
    assert [await anext(stream) for _ in range(4)] == [": keep-alive", ""] * 2
    upstream.answer(await upstream.next())
    assert f"data: {json.dumps(answer(1))}" in [line async for line in stream]


async def test_a_cancellation_ends_the_response_and_a_disconnect_cancels_nothing(front):
    session, upstream = await front.session()
    left = front.post(json=request(1), headers=session)
    await upstream.next()
    upstream.send(LOG)
    await (await left).aclose()
    cancelled = front.post(json=request(2), headers=session)
    assert await upstream.next() == request(2)
    cancel = notification("notifications/cancelled", {"requestId": 2})
    await front.http.post("/mcp", json=cancel, headers=session)
    assert await upstream.next() == cancel
    assert await all_messages(await cancelled) == []


async def test_a_batch_is_answered_on_its_own_response(front):
    session, upstream = await front.session()
    posted = front.post(json=[request(1), request(2), request(2), CHANGED], headers=session)
    await upstream.next()
    upstream.send([answer(2), answer(1)])
    assert await all_messages(await posted) == [[answer(2), answer(1)]]


async def test_an_id_that_is_still_running_is_refused(front):
    session, upstream = await front.session()
    posted = front.post(json=request(1), headers=session)
    await upstream.next()
    assert (await front.http.post("/mcp", json=request(1.0), headers=session)).status_code == 400
    upstream.send(answer(1))
    assert await all_messages(await posted) == [answer(1)]


async def test_a_slow_reader_holds_up_its_upstream_until_it_reads_and_loses_nothing(front):
    session, upstream = await front.session()
    stream = messages(await front.begin("GET", "/mcp", headers=session))
    for _ in range(3):
        upstream.send(notification("n", {"data": "x" * HIGH_WATER_BYTES}))
    draining = asyncio.create_task(upstream.endpoint.drain())
    _, other = await front.session()
    await other.endpoint.drain()
    assert not draining.done()
    assert [len((await anext(stream))["params"]["data"]) for _ in range(3)] == [HIGH_WATER_BYTES] * 3
    await draining


async def test_a_deleted_session_answers_what_ran_and_is_then_unknown(front):
    session, upstream = await front.session()
    posted = front.post(json=request(1), headers=session)
    await upstream.next()
    assert (await front.http.delete("/mcp", headers=session)).status_code == 200
    [cut_short] = await all_messages(await posted)
    assert "may have run" in cut_short["error"]["message"]
    for method in ("POST", "GET", "DELETE"):
        assert (await front.http.request(method, "/mcp", json=request(2), headers=session)).status_code == 404


async def test_a_session_expires_unless_a_response_is_open(start):
    front = start(session_idle_seconds=1)
    listening, kept = await front.session()
    await front.begin("GET", "/mcp", headers=listening)
    _, idle = await front.session()
    await idle.closed.wait()
    assert not kept.closed.is_set()


async def test_past_the_limit_a_session_is_refused_until_one_ends(start):
    front = start(max_sessions=1)
    session, _ = await front.session()
    refused = await front.http.post("/mcp", json=request(5, "initialize", INITIALIZE))
    assert (refused.status_code, refused.json()["id"]) == (503, 5)
    assert "max_sessions (1)" in refused.json()["error"]["message"]
    assert (await front.http.get("/sse")).status_code == 503
    await front.http.delete("/mcp", headers=session)
    await front.session()


@pytest.mark.parametrize("how", ["fails", "is abandoned"])
async def test_no_session_stays_when_initialize(front, how):
    posted = front.post(json=request(0, "initialize", INITIALIZE))
    upstream = await front.upstreams.get()
    if how == "fails":
        upstream.send({"jsonrpc": "2.0", "id": 0, "error": {"code": -32603, "message": "no"}})
        assert "mcp-session-id" not in (await posted).headers
    else:
        posted.cancel()
    await asyncio.wait_for(upstream.closed.wait(), 30)


async def test_an_sse_session_lasts_as_long_as_its_stream(front):
    response = await front.begin("GET", "/sse")
    events, upstream = event_data(response), await front.upstreams.get()
    path = await anext(events)
    assert (await front.http.post(path, json=request(1))).status_code == 202
    upstream.answer(await upstream.next())
    assert json.loads(await anext(events)) == answer(1)
    on_mcp = {"mcp-session-id": path.partition("=")[2]}
    assert (await front.http.post("/mcp", json=request(2), headers=on_mcp)).status_code == 404
    await response.aclose()
    await upstream.closed.wait()
    assert (await front.http.post(path, json=request(3))).status_code == 404


async def test_two_hundred_abandoned_sessions_leave_no_object_or_task_behind(start):
    front = start(session_idle_seconds=0.2, max_sessions=200)
    await front.http.get("/healthz")
    tasks = len(asyncio.all_tasks())
    endpoints = weakref.WeakSet()
    for _ in range(200):
        _, upstream = await front.session()
        upstream.send(CHANGED)
        endpoints.add(upstream.endpoint)
    assert endpoints
    del upstream
    async with asyncio.timeout(60):
        while endpoints or len(asyncio.all_tasks()) > tasks:
            await asyncio.sleep(0.1)
            gc.collect()
