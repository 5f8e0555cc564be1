"""The older transport and the fallback to it, against a scripted server."""

import queue
import threading
import tracemalloc
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.transports.endpoint import Closed
from mcp_guard.transports.http.client import sse
from mcp_guard.transports.http.client.sse import EventReader
from tests.support.http_server import http_server, result_for

from .talk import INITIALIZE, ask, call, cancel, happens, hear, remote, session

pytestmark = pytest.mark.anyio


@contextmanager
def sse_server(on_call=None, *, endpoint=b"/post?session=1", first_status=405):
    """`on_call(post, events)` puts on the queue what the stream is to carry. None ends the stream."""
    events = queue.Queue()

    def stream(get):
        get.stream()
        get.event(endpoint, event="endpoint")
        while (data := events.get()) is not None:
            get.event(data)

    def script(post):
        if post.path == "/mcp":
            return post.reply(first_status)
        if post.method == "tools/call" and on_call:
            return on_call(post, events)
        if "id" in post.message:
            events.put(result_for(post.message))
        return post.reply(202)

    with http_server(script, GET=stream) as server:
        try:
            yield server
        finally:
            events.put(None)


@pytest.mark.parametrize("status", [400, 404, 405])
async def test_a_server_that_turns_the_post_away_is_reached_by_sse(status):
    with sse_server(first_status=status) as server:
        async with session(server.url) as endpoint:
            assert not (await ask(endpoint, call(1))).is_error
    assert [seen.path for seen in server.seen] == ["/mcp", "/mcp"] + ["/post?session=1"] * 3


async def test_where_neither_transport_works_the_first_refusal_is_reported():
    with http_server(
        lambda post: post.reply(404), GET=lambda get: get.reply(200, b"<p>", "text/html")
    ) as server:
        async with remote(server.url) as endpoint:
            failure = await ask(endpoint, INITIALIZE)
    assert "HTTP 404 Not Found" in failure.reason and not failure.may_have_run


async def test_nothing_is_posted_to_an_endpoint_on_another_origin():
    with http_server() as other, sse_server(endpoint=other.url.encode()) as server:
        async with remote(server.url, headers={"X-Key": "secret"}) as endpoint:
            failure = await ask(endpoint, INITIALIZE)
    assert "outside its origin" in failure.reason
    assert other.seen == []


async def test_a_stream_that_names_no_endpoint_is_given_up(monkeypatch):
    monkeypatch.setattr(sse, "ENDPOINT_SECONDS", 0.05)
    with http_server(GET=lambda get: (get.stream(), get.wait_for_hang_up())) as server:
        async with remote(server.url, transport="sse") as endpoint:
            assert "named no endpoint" in (await ask(endpoint, INITIALIZE)).reason


async def test_cancelling_the_request_that_opens_the_stream_leaves_the_connection_usable():
    def stream(get):
        if len(server.seen) == 1:
            opened.set()
            get.wait_for_hang_up()
        else:
            get.reply(503)

    opened = threading.Event()
    with http_server(GET=stream) as server:
        async with remote(server.url, transport="sse") as endpoint:
            endpoint.send(call(1))
            await happens(opened)
            endpoint.send(cancel(1))
            assert "HTTP 503" in (await ask(endpoint, call(2))).reason


async def test_the_end_of_the_stream_ends_the_connection_and_the_call_may_have_run():
    with sse_server(lambda post, events: (post.reply(202), events.put(None))) as server:
        async with session(server.url) as endpoint:
            with pytest.raises(Closed, match="event stream") as closed:
                await ask(endpoint, call(1))
            endpoint.send(call(2))
    assert list(closed.value.unrun) == [2]


async def test_a_post_to_a_session_that_is_gone_is_handed_back():
    with sse_server(lambda post, _: post.reply(404)) as server:
        async with session(server.url) as endpoint:
            with pytest.raises(Closed) as closed:
                await ask(endpoint, call(1))
    assert list(closed.value.unrun) == [1]


async def test_garbage_and_an_oversized_answer_cost_one_request():
    def on_call(post, events):
        events.put(b"a banner")
        events.put(result_for(post.message, {"text": "x" * post.message["id"]}))
        post.reply(202)

    with sse_server(on_call) as server:
        async with session(server.url, limit=4096) as endpoint:
            assert (await ask(endpoint, call(5000))).id is None
            lost = await hear(endpoint)
            await ask(endpoint, call(1))
            assert not (await hear(endpoint)).is_error
    assert lost.id == 5000 and "max_message_bytes" in lost.reason


PING = b'{"jsonrpc":"2.0","method":"ping","id":1}'
ODD = '{"jsonrpc":"2.0","id":2,"result":{"text":"a\u2028b\x85c"}}'.encode()
STREAM = (
    b"\xef\xbb\xbfdata: " + PING + b"\n\n"
    b": keep-alive\n\n"
    b"id: 1\nretry: 1500\ndata:\n\n"
    b"event: heartbeat\ndata: " + PING + b"\n\n"
    b"data: /post?session=1\nevent: endpoint\n\n"
    b"event:message\ndata:" + ODD + b"\nid: 2\n\n"
    b'data: {"jsonrpc":"2.0",\ndata: "method":"two/lines"}\n\n'
    b"id: 3\ndata: " + PING + b"\n"
)


def check(chunks):
    reader = EventReader(1024)
    found = [message.raw for chunk in chunks for message in reader.feed(chunk)]
    assert found == [PING, ODD, b'{"jsonrpc":"2.0",\n"method":"two/lines"}']
    assert (reader.last_id, reader.retry_seconds, reader.endpoint) == (b"2", 1.5, "/post?session=1")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@given(size=st.integers(1, len(STREAM)))
def test_a_stream_reads_the_same_however_it_is_cut(line_end, size):
    stream = STREAM.replace(b"\n", line_end)
    check(stream[start : start + size] for start in range(0, len(stream), size))


def test_a_half_read_event_is_forgotten_on_restart():
    reader = EventReader(1024)
    reader.feed(b'id: 1\n\nid: 2\ndata: {"jsonrpc"')
    reader.restart()
    assert [message.raw for message in reader.feed(b"data: %b\n\n" % PING)] == [PING]
    assert reader.last_id == b"1"


@pytest.mark.parametrize("start", [b'data: {"jsonrpc":"2.0","id":7,"result":"', b": ", b"id: ", b""])
def test_an_endless_line_takes_bounded_memory(start):
    reader, chunk = EventReader(1 << 16), b"x" * (1 << 16)
    reader.feed(start)
    tracemalloc.start()
    for _ in range(300):
        reader.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    *lost, after = reader.feed(b'"}\n\ndata: %b\n\n' % PING)
    assert peak < 1 << 20
    assert after.raw == PING
    assert [failure.id for failure in lost] == ([7] if start.startswith(b"data") else [])
