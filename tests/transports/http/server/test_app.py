import asyncio
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support.http_client import INITIALIZE, all_messages, messages, notification, request, stateless

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("method", "path", "arguments", "status"),
    [
        ("GET", "/", {}, 404),
        ("PUT", "/mcp", {}, 405),
        ("GET", "/mcp/", {}, 405),
        ("DELETE", "/mcp", {}, 405),
        ("POST", "/sse", {"json": request(1)}, 405),
        ("POST", "/mcp", {"json": request(1)}, 400),
        ("POST", "/mcp", {"json": request(1), "headers": {"mcp-session-id": "unknown"}}, 404),
        ("POST", "/mcp", {"json": request(1), "headers": {"content-type": "text/plain"}}, 415),
        ("POST", "/mcp", {"content": b""}, 400),
        ("POST", "/messages", {"json": request(1)}, 400),
        ("POST", "/messages?session_id=unknown", {"json": request(1)}, 404),
    ],
)
async def test_a_wrong_request_gets_its_status_and_starts_nothing(front, method, path, arguments, status):
    response = await front.http.request(method, path, **arguments)
    assert response.status_code == status
    assert response.json()["error"]["message"].startswith("mcp-guard: ")
    assert front.upstreams.empty()


async def test_an_unknown_revision_in_a_session_gets_400(front):
    session, _ = await front.session()
    headers = {**session, "mcp-protocol-version": "1999-01-01"}
    assert (await front.http.post("/mcp", json=request(1), headers=headers)).status_code == 400


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("size", [2000, 3_000_000])
async def test_a_body_over_the_limit_gets_413_with_its_id(start, chunked, size):
    body = json.dumps(request(9, "x", {"data": "x" * size})).encode()

    async def pieces():
        yield body

    response = await start(max_message_bytes=1024).http.post("/mcp", content=pieces() if chunked else body)
    assert (response.status_code, response.json()["id"]) == (413, 9)
    assert "max_message_bytes (1024)" in response.json()["error"]["message"]


async def test_a_body_that_is_declared_too_large_is_not_waited_for(front):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(front.server.url).port)
    writer.write(
        b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        b"content-length: 99999999999\r\n\r\n"
    )
    assert (await reader.readline()).startswith(b"HTTP/1.1 413")
    writer.close()


async def test_the_server_hears_of_an_answer_that_was_too_large(start):
    front = start(max_message_bytes=1024)
    session, upstream = await front.session()
    answer = {"jsonrpc": "2.0", "id": 4, "result": {"data": "x" * 2000}}
    assert (await front.http.post("/mcp", json=answer, headers=session)).status_code == 413
    failure = await upstream.arrivals.get()
    assert (failure.id, failure.is_request) == (4, False)


async def test_while_stopping_a_running_call_can_finish_and_nothing_new_starts(start):
    front = start(shutdown_seconds=100)
    session, upstream = await front.session()
    posted = front.post(json=request(1), headers=session)
    call = await upstream.next()
    front.stops.put_nowait("stop")
    for refused in (
        await front.http.get("/healthz"),
        await front.http.get("/sse"),
        await front.http.post("/mcp", json=request(2), headers=session),
        await front.http.post("/mcp", json=request(0, "initialize", INITIALIZE)),
        await front.http.post("/mcp", **stateless(1)),
    ):
        assert refused.status_code == 503
    reply = {"jsonrpc": "2.0", "id": "asked", "result": {}}
    await front.http.post("/mcp", json=reply, headers=session)
    assert await upstream.next() == reply
    upstream.answer(call, {"done": True})
    assert (await all_messages(await posted))[0]["result"] == {"done": True}
    await front.running


@pytest.mark.parametrize(("seconds", "stops"), [(0.05, 1), (1000, 2)])
async def test_a_call_is_cut_short_at_the_deadline_or_a_second_signal(start, seconds, stops):
    front = start(shutdown_seconds=seconds)
    posted = front.post(**stateless("mine"))
    await (await front.upstreams.get()).next()
    for _ in range(stops):
        front.stops.put_nowait("stop")
    [answer] = await all_messages(await posted)
    assert answer["id"] == "mine"
    assert "shutting down. The call may have run" in answer["error"]["message"]
    await front.running


@pytest.mark.parametrize("accept", ["application/json", "application/json, text/event-stream"])
async def test_at_a_stop_each_request_of_a_batch_gets_one_error(start, accept):
    front = start(shutdown_seconds=1000)
    session, upstream = await front.session()
    headers = session | {"accept": accept}
    posted = []
    for ids in ([1, 2, 3], [4]):
        posted.append(front.post(json=[*map(request, ids)], headers=headers))
        await upstream.arrivals.get()
    front.stops.put_nowait("stop")
    await front.http.post(
        "/mcp", json=notification("notifications/cancelled", {"requestId": 2}), headers=session
    )
    refused = await front.http.post("/mcp", json=[request(5), request(6)], headers=headers)
    assert (refused.status_code, [answer["id"] for answer in refused.json()]) == (503, [5, 6])
    front.stops.put_nowait("stop")
    for response, ids in zip(posted, ([1, 3], [4]), strict=True):
        [answers] = await all_messages(await response)
        assert [answer["id"] for answer in answers if "shutting down" in answer["error"]["message"]] == ids
    await front.running


async def test_open_streams_do_not_delay_a_stop_and_end_cleanly(start):
    front = start(shutdown_seconds=1000)
    session, _ = await front.session()
    stream = await front.begin("GET", "/mcp", headers=session)
    listening = front.post(**stateless("mine", "subscriptions/listen"))
    shared = await front.upstreams.get()
    key = "io.modelcontextprotocol/subscriptionId"
    shared.send(notification("acknowledged", {"_meta": {key: (await shared.next())["id"]}}))
    subscription = messages(await listening)
    await anext(subscription)
    front.stops.put_nowait("stop")
    assert (await anext(subscription))["result"] == {"resultType": "complete", "_meta": {key: "mine"}}
    assert await all_messages(stream) == []
    await front.running


@pytest.mark.parametrize(
    "opening",
    [
        b"GET /",
        b"GET /healthz HTTP/1.1\r\nx: ",
        b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        b"transfer-encoding: chunked\r\n\r\n0\r\nx: ",
    ],
)
async def test_a_path_header_or_trailer_without_end_closes_the_connection(front, opening):
    _, writer = await asyncio.open_connection("127.0.0.1", urlsplit(front.server.url).port)
    writer.write(opening)
    with closing(writer), pytest.raises(ConnectionError):
        for _ in range(200):
            writer.write(b"a" * 100_000)
            await writer.drain()
    assert (await front.http.get("/healthz")).status_code == 200


async def test_large_headers_do_not_add_up_over_a_connection(front):
    for _ in range(10):
        assert (await front.http.get("/healthz", headers={"x": "a" * 200_000})).status_code == 200


@pytest.mark.parametrize("in_pieces", [False, True])
async def test_a_request_that_offers_an_upgrade_is_served_without_one(front, in_pieces):
    body = json.dumps(request(1, "initialize", INITIALIZE)).encode()

    async def pieces():
        yield body

    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAEA"}
    for _ in range(2):  # on one connection
        posted = front.post(content=pieces() if in_pieces else body, headers=offer)
        upstream = await asyncio.wait_for(front.upstreams.get(), 30)
        upstream.answer(await upstream.next())
        assert [answer["id"] for answer in await all_messages(await posted)] == [1]


@pytest.mark.parametrize("garbage", [b"hello\r\n\r\n", b"CONNECT localhost:1 HTTP/1.1\r\n\r\n"])
async def test_what_is_no_request_for_a_path_gets_400(front, garbage):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(front.server.url).port)
    with closing(writer):
        writer.write(garbage)
        assert (await reader.read()).startswith(b"HTTP/1.1 400")
