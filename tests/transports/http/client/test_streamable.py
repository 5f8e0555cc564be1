"""Sessions, order and resumption, against a scripted server."""

import json
import threading

import anyio
import pytest

from mcp_guard.transports.endpoint import Closed
from mcp_guard.transports.http.client import endpoint as endpoint_module
from mcp_guard.wire.message import Batch, notification, request, response
from mcp_guard.wire.parse import parse
from tests.support.http_server import http_server, result_for
from tests.support.wire_client import STATELESS_META

from .talk import INITIALIZE, PROBE, ask, call, cancel, happens, hear, remote, session

pytestmark = pytest.mark.anyio

CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


def rpc_error(request_id, code, message):
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


async def test_bytes_pass_unchanged_both_ways_with_the_sessions_headers():
    sent = b'{"method": "tools/call", "x": 1.10, "jsonrpc": "2.0", "id": 1}'
    answered = b'{"result": {"n": 12345678901234567890123}, "x": 1.10, "jsonrpc": "2.0", "id": 1}'
    with http_server(call=lambda post: post.reply(200, answered)) as server:
        async with session(server.url, headers={"X-Key": "clé"}) as endpoint:
            assert (await ask(endpoint, parse(sent))).raw == answered
    post = next(seen for seen in server.seen if seen.method == "tools/call")
    assert post.body == sent
    assert post.headers["x-key"].encode("latin-1").decode() == "clé"
    assert (post.headers["mcp-session-id"], post.headers["mcp-protocol-version"]) == (
        "session-1",
        "2025-11-25",
    )
    assert [seen.headers["mcp-session-id"] for seen in server.seen if seen.verb == "DELETE"] == ["session-1"]


async def test_calls_one_after_another_share_a_connection():
    with http_server() as server:
        async with remote(server.url) as endpoint:
            for number in range(5):
                await ask(endpoint, call(number, meta=STATELESS_META))
    assert len({seen.peer for seen in server.seen}) == 1


async def test_more_than_a_hundred_calls_run_at_once():
    everyone = threading.Barrier(150, timeout=30)
    with http_server(call=lambda post: (everyone.wait(), post.answer())) as server:
        async with session(server.url) as endpoint:
            for number in range(1, 151):
                endpoint.send(call(number))
            answers = [await hear(endpoint) for _ in range(150)]
    assert sorted(answer.id for answer in answers if not answer.is_error) == list(range(1, 151))


async def test_a_request_from_the_server_can_be_answered_during_the_handshake():
    def script(post):
        if post.method != "initialize":
            return post.as_usual()
        post.stream()
        post.event({"jsonrpc": "2.0", "id": "s", "method": "ping"})
        with server.changed:
            server.changed.wait_for(lambda: len(server.seen) > 1, 30)
        return post.event(result_for(post.message))

    with http_server(script) as server:
        async with remote(server.url) as endpoint:
            assert (await ask(endpoint, INITIALIZE)).method == "ping"
            assert (await ask(endpoint, response("s", {}))).id == 0


async def test_a_notification_that_is_never_accepted_holds_calls_up_only_for_a_while(monkeypatch):
    monkeypatch.setattr(endpoint_module, "ORDER_SECONDS", 0.05)
    with http_server(
        lambda post: post.wait_for_hang_up() if post.method == "stuck" else post.as_usual()
    ) as server:
        async with session(server.url) as endpoint:
            endpoint.send(notification("stuck"))
            assert not (await ask(endpoint, call(1))).is_error


async def test_a_call_that_is_cancelled_while_it_queues_is_never_sent():
    with http_server() as server:
        async with remote(server.url) as endpoint:
            for packet in (INITIALIZE, call(1), cancel(1), request(2, "ping")):
                endpoint.send(packet)
            assert [(await hear(endpoint)).id for _ in range(2)] == [0, 2]
    assert "tools/call" not in server.methods


@pytest.mark.parametrize(("meta", "notices"), [(STATELESS_META, 0), ({}, 1)])
async def test_cancelling_closes_the_stream_and_only_the_handshake_era_is_also_told(meta, notices):
    closed = threading.Event()
    with http_server(call=lambda post: (post.wait_for_hang_up(), closed.set())) as server:
        async with remote(server.url) as endpoint:
            endpoint.send(call(1, meta=meta))
            await anyio.to_thread.run_sync(server.wait_for, "tools/call")
            endpoint.send(cancel(1))
            await happens(closed)
            await anyio.to_thread.run_sync(server.wait_for, "notifications/cancelled", notices)
    assert server.methods.count("notifications/cancelled") == notices


async def test_a_stream_left_open_after_its_answer_is_closed():
    closed = threading.Event()

    def script(post):
        post.stream()
        post.event(result_for(post.message))
        post.wait_for_hang_up()
        closed.set()

    with http_server(call=script) as server:
        async with session(server.url) as endpoint:
            assert (await ask(endpoint, call(1))).id == 1
            await happens(closed)


async def test_the_part_of_a_batch_that_is_not_answered_fails():
    with http_server(lambda post: post.reply(200, [result_for(post.message[0])])) as server:
        async with remote(server.url) as endpoint:
            answers = await ask(endpoint, Batch.of([call(1), notification("note"), call(2)]))
            lost = await hear(endpoint)
    assert [answer.id for answer in answers.elements] == [1]
    assert (lost.id, lost.may_have_run) == (2, True)


async def test_an_unreadable_batch_of_answers_fails_its_own_requests_only():
    with http_server(lambda post: post.reply(200, b'[{"jsonrpc":"2.0","id":1,"result":')) as server:
        async with remote(server.url) as endpoint:
            lost = [await ask(endpoint, Batch.of([call(1), call(2)])), await hear(endpoint)]
    assert [(failure.id, failure.is_batch) for failure in lost] == [(1, False), (2, False)]


@pytest.mark.parametrize("stated_id", ["probe", None, "server-error"])
async def test_a_json_rpc_error_with_a_4xx_status_reaches_its_request(stated_id):
    with http_server(lambda post: post.reply(400, rpc_error(stated_id, -32000, "No session"))) as server:
        async with remote(server.url) as endpoint:
            answer = await ask(endpoint, PROBE)
    assert json.loads(answer.raw) == rpc_error("probe", -32000, "No session")
    assert len(server.seen) == 1


async def test_a_task_request_is_routed_by_its_task():
    with http_server() as server:
        async with remote(server.url) as endpoint:
            await ask(endpoint, request(1, "tasks/get", {"taskId": "t-1", "_meta": STATELESS_META}))
    assert server.seen[0].headers["mcp-name"] == "t-1"


async def test_the_sessions_own_stream_is_followed_across_breaks():
    def script(get):
        get.stream()
        get.event(CHANGED, id=int(get.headers.get("last-event-id", 0)) + 1, retry=1)

    with http_server(GET=script) as server:
        async with session(server.url) as endpoint:
            heard = [await hear(endpoint) for _ in range(3)]
    assert {(message.method, message.origin) for message in heard} == {(CHANGED["method"], None)}
    assert [seen.headers["last-event-id"] for seen in server.seen if seen.verb == "GET"][:3] == [
        None,
        "1",
        "2",
    ]


def breaks_in_mid_event(post):
    post.stream()
    post.event(b"", id="first", retry=1)
    post.wfile.write(b'id: second\ndata: {"jsonrpc":"2.0","id":1,"res')


async def test_a_broken_stream_is_resumed_from_the_last_whole_event():
    statuses = [503]

    def script(get):
        if get.headers["last-event-id"] != "first":
            return get.reply(405)
        if statuses:
            return get.reply(statuses.pop())
        get.stream()
        return get.event(result_for({"id": 1}))

    with http_server(call=breaks_in_mid_event, GET=script) as server:
        async with session(server.url) as endpoint:
            answer = await ask(endpoint, call(1))
    assert (answer.id, answer.origin, answer.is_error) == (1, 1, False)
    assert server.methods.count("tools/call") == 1


@pytest.mark.parametrize("status", [404, 405, 503])
async def test_a_call_that_cannot_be_resumed_fails_and_is_not_sent_again(status):
    with http_server(call=breaks_in_mid_event, GET=lambda get: get.reply(status)) as server:
        async with session(server.url) as endpoint:
            lost = await ask(endpoint, call(1))
            assert (await ask(endpoint, request(2, "ping"))).id == 2
    assert (lost.id, lost.may_have_run) == (1, True)
    assert server.methods.count("tools/call") == 1


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, b""),
        (404, rpc_error(None, -32001, "Gone")),
        (404, rpc_error(1, -32600, "Session not found")),
        (400, rpc_error(1, -32000, "Bad Request: No valid session ID provided")),
        (400, rpc_error(None, -32000, "Bad Request: Server not initialized")),
        (400, b"Invalid or missing session ID"),
    ],
)
async def test_an_expired_session_hands_back_what_did_not_run(status, body):
    with http_server(call=lambda post: post.reply(status, body)) as server, pytest.raises(Closed) as closed:
        async with session(server.url) as endpoint:
            await ask(endpoint, call(1))
    assert list(closed.value.unrun) == [1]


@pytest.mark.parametrize(("status", "words"), [(404, "Method not found"), (400, "Invalid database session")])
async def test_an_error_that_answers_the_request_is_not_an_expired_session(status, words):
    with http_server(call=lambda post: post.reply(status, rpc_error(1, -32601, words))) as server:
        async with session(server.url) as endpoint:
            assert (await ask(endpoint, call(1))).is_error
            assert not (await ask(endpoint, request(2, "ping"))).is_error


@pytest.mark.parametrize("finishes", [True, False])
async def test_a_call_that_still_runs_on_an_expired_session_is_waited_for_a_while(monkeypatch, finishes):
    monkeypatch.setattr(endpoint_module, "EXPIRY_SECONDS", 30 if finishes else 0.05)
    expired = threading.Event()

    def script(post):
        if post.message["id"] != 1:
            post.reply(404, connection="close")
            post.wait_for_hang_up()  # so the client has read it
            expired.set()
        elif finishes:
            expired.wait(30)
            post.answer()
        else:
            post.wait_for_hang_up()

    with http_server(call=script) as server:
        async with session(server.url) as endpoint:
            endpoint.send(call(1))
            await anyio.to_thread.run_sync(server.wait_for, "tools/call")
            endpoint.send(call(2))
            await happens(expired)
            endpoint.send(call(3))
            if finishes:
                assert not (await hear(endpoint)).is_error
            with pytest.raises(Closed) as closed:
                await hear(endpoint)
    assert sorted(closed.value.unrun) == [2, 3]
