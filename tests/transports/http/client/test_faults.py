"""Replies that are wrong, too large or too many."""

import gzip
import select
import threading
import tracemalloc

import anyio
import pytest

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES
from mcp_guard.transports.http.client.streamable import StreamableTransport
from mcp_guard.wire.message import Failure, notification, request
from tests.support.http_server import encode, http_server, result_for

from .talk import INITIALIZE, ask, call, happens, hear, remote, session

pytestmark = pytest.mark.anyio


def as_json(body):
    return lambda post: post.reply(200, body)


def as_event(body):
    return lambda post: (post.stream(), post.event(body))


async def verdict_on(script, **options):
    """What one call ends in. It must be sent once, end once, and leave the connection working."""
    with http_server(call=script) as server:
        async with session(server.url, **options) as endpoint:
            endpoint.send(call(1))
            while (verdict := await hear(endpoint)).id != 1:
                pass
            assert (await ask(endpoint, request(2, "ping"))).id == 2
    assert server.methods.count("tools/call") == 1
    return verdict


@pytest.mark.parametrize("reply", [as_json, as_event])
@pytest.mark.parametrize(
    "body", [b"", b"not json", b"[]", b'{"jsonrpc":"2.0","id":1,"result":', encode(result_for({"id": 9}))]
)
async def test_a_reply_without_the_answer_fails_the_request(reply, body):
    assert (await verdict_on(reply(body))).may_have_run


@pytest.mark.parametrize("script", [lambda post: post.hang_up(), lambda post: post.reply(202)])
async def test_a_call_that_gets_no_reply_may_have_run(script):
    assert (await verdict_on(script)).may_have_run


@pytest.mark.parametrize("reply", [as_json, as_event])
@pytest.mark.parametrize("value", [rb'"\ud83d"', b'"\xff"', b"NaN", b"[" * 100_000 + b"]" * 100_000], ids=len)
async def test_near_json_is_still_an_answer(reply, value):
    answer = await verdict_on(reply(b'{"jsonrpc":"2.0","result":{"value":%b},"id":1}' % value))
    assert answer.mended and "value" in answer.result


@pytest.mark.parametrize("reply", [as_json, as_event])
@pytest.mark.parametrize("shape", [b'{"id":1,"result":"%b","b":"%b"}', b'{"result":"%b","id":1,"b":"%b"}'])
async def test_an_answer_over_the_limit_names_the_setting_wherever_its_id_is(reply, shape):
    failure = await verdict_on(reply(shape % (b"x" * 5000, b"x" * 5000)), limit=4096)
    assert "max_message_bytes (4096)" in failure.reason


def endless(post):
    post.stream("application/json")
    while True:
        post.wfile.write(b" " * 65536)


@pytest.mark.parametrize("bomb", [False, True])
async def test_an_endless_or_highly_compressed_body_takes_bounded_memory(bomb):
    packed = gzip.compress(b" " * (64 << 20), 1) if bomb else b""
    script = (lambda post: post.reply(200, packed, content_encoding="gzip")) if bomb else endless
    tracemalloc.start()
    failure = await verdict_on(script, limit=1 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "max_message_bytes" in failure.reason
    assert peak < 16 << 20


async def test_a_flood_that_nobody_reads_is_held_back_at_the_server():
    stalled, sent = threading.Event(), []
    note = encode({"jsonrpc": "2.0", "method": "note", "params": {"text": "x" * 100_000}})

    def flood(post):
        post.stream()
        while len(sent) < 1000:
            if not select.select([], [post.connection], [], 1)[1]:
                stalled.set()
            post.event(note)
            sent.append(len(note))
        post.event(result_for(post.message))

    with http_server(call=flood) as server:
        async with session(server.url) as endpoint:
            endpoint.send(call(1))
            await happens(stalled)
            assert sum(sent) < 4 * HIGH_WATER_BYTES
            heard = [(await hear(endpoint)).id for _ in range(1001)]
    assert heard == [None] * 1000 + [1]


async def test_drain_waits_for_a_server_that_is_behind_but_not_for_slow_calls():
    proceed = threading.Event()

    def script(post):
        if post.method == "initialize":
            proceed.wait(30)
        post.as_usual()

    with http_server(script, call=lambda post: post.wait_for_hang_up()) as server:
        async with remote(server.url) as endpoint:
            endpoint.send(INITIALIZE)
            for number in range(1, 21):
                endpoint.send(call(number, text="x" * (1 << 20)))
            with anyio.move_on_after(0.05) as waiting:
                await endpoint.drain()
            assert waiting.cancelled_caught
            proceed.set()
            with anyio.fail_after(30):
                await endpoint.drain()


async def test_a_notification_that_is_refused_is_logged(caplog):
    with http_server(lambda post: post.reply(500) if post.method == "note" else post.as_usual()) as server:
        async with session(server.url) as endpoint:
            endpoint.send(notification("note"))
            assert (await ask(endpoint, call(1))).id == 1
    assert "not delivered" in caplog.text and "HTTP 500" in caplog.text


async def test_a_bug_of_ours_costs_one_request(monkeypatch):
    monkeypatch.setattr(StreamableTransport, "_deliver", lambda *_: 1 / 0)
    with http_server() as server:
        async with remote(server.url) as endpoint:
            failure = await ask(endpoint, call(1))
            monkeypatch.undo()
            assert not isinstance(await ask(endpoint, call(2)), Failure)
    assert "ZeroDivisionError" in failure.reason
