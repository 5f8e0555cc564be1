"""Against the real SDK's server, on each transport and in each era."""

from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest

from mcp_guard.transports.endpoint import Closed
from mcp_guard.wire import codec
from mcp_guard.wire.message import Failure, request, response
from tests.support.raw_server import log_text
from tests.support.sdk_process import sdk_server
from tests.support.wire_client import STATELESS_META

from .talk import INITIALIZE, INITIALIZED, PROBE, ask, call, cancel, hear, remote, session, text

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def urls():
    with (
        sdk_server("http", "--resumable") as http,
        sdk_server("http", "--json") as json,
        sdk_server("sse") as sse,
    ):
        yield {"http": http, "json": json, "sse": sse}


@pytest.fixture(params=["http", "json", "sse", "stateless"])
async def talk(request, urls):
    """An endpoint that is ready for calls, and the `_meta` that they need."""
    stateless = request.param == "stateless"
    async with remote(urls["http"]) if stateless else session(urls[request.param]) as endpoint:
        yield endpoint, STATELESS_META if stateless else {}


async def test_a_result_of_megabytes_arrives_whole(talk):
    endpoint, meta = talk
    assert text(await ask(endpoint, call(1, "text", meta, size=3_000_000))) == log_text(3_000_000)


async def test_a_cancelled_call_is_stopped_and_holds_up_no_other(talk, request):
    endpoint, meta = talk
    key = request.node.name
    endpoint.send(call(1, "slow", meta, key=key))
    assert text(await ask(endpoint, call(2, "slow_state", meta, key=key, until="running"))) == "running"
    endpoint.send(cancel(1))
    endpoint.send(call(3, "slow_state", meta, key=key, until="cancelled"))
    while (answer := await hear(endpoint)).id != 3:
        assert not isinstance(answer, Failure)
    assert text(answer) == "cancelled"


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_a_handshake_sent_all_at_once_keeps_its_order(urls, kind):
    async with remote(urls[kind]) as endpoint:
        for packet in (INITIALIZE, INITIALIZED, call(1, "echo", message="hi")):
            endpoint.send(packet)
        assert (await hear(endpoint)).id == 0
        assert text(await hear(endpoint)) == "hi"


async def test_what_comes_on_a_requests_stream_names_that_request(urls):
    async with session(urls["http"]) as endpoint:
        endpoint.send(call("mine", "progress", {"progressToken": 1}, steps=2))
        heard = [await hear(endpoint) for _ in range(3)]
    assert [message.method for message in heard] == ["notifications/progress"] * 2 + [None]
    assert {message.origin for message in heard} == {"mine"}


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_the_server_can_ask_the_client_in_mid_call(urls, kind):
    async with remote(urls[kind]) as endpoint:
        await ask(endpoint, INITIALIZE.with_body(capabilities={"roots": {}}))
        endpoint.send(INITIALIZED)
        question = await ask(endpoint, call(1, "roots"))
        answer = await ask(endpoint, response(question.id, {"roots": [{"uri": "file:///a"}]}))
    assert text(answer) == "file:///a"


async def test_a_stream_that_the_server_ends_early_is_resumed(urls):
    async with session(urls["http"]) as endpoint:
        assert text(await ask(endpoint, call(1, "hang_up"))) == "answered after hanging up"
        assert codec.get((await ask(endpoint, call(2, "written"))).result, "structuredContent") == {
            "result": [0]
        }


async def test_stateless_requests_carry_the_headers_that_the_server_checks(urls):
    async with remote(urls["http"]) as endpoint:
        assert not (await ask(endpoint, PROBE)).is_error
        await ask(endpoint, request(1, "tools/list", {"_meta": STATELESS_META}))
        assert text(await ask(endpoint, call(2, "regional", STATELESS_META, region="eu"))) == "eu eu"
        assert (
            text(await ask(endpoint, call(3, "regional", STATELESS_META, region="é"))) == "é =?base64?w6k=?="
        )
        assert "Unknown tool" in (await ask(endpoint, call(4, "é\r\n", STATELESS_META))).raw.decode()
        missing = await ask(endpoint, request(5, "no/such", {"_meta": STATELESS_META}))
    assert (missing.id, missing.error("code")) == (5, -32601)


@pytest.mark.parametrize("transport", [None, "sse"])
async def test_the_stateless_probe_of_an_sse_server_fails_and_the_handshake_then_works(urls, transport):
    async with remote(urls["sse"], transport=transport) as endpoint:
        refusal = await ask(endpoint, PROBE)
        assert refusal.id == "probe" and (isinstance(refusal, Failure) or refusal.is_error)
        assert "serverInfo" in (await ask(endpoint, INITIALIZE)).result


async def test_a_settled_transport_is_not_swapped_for_the_other(urls):
    async with remote(urls["sse"], transport="http") as endpoint:
        assert "HTTP 405" in (await ask(endpoint, INITIALIZE)).reason
    async with remote(urls["http"], transport="sse") as endpoint:
        assert "HTTP 400" in (await ask(endpoint, INITIALIZE)).reason


async def test_a_server_that_died_and_came_back_has_lost_the_session():
    async with AsyncExitStack() as later:
        with sdk_server() as url:
            endpoint = await later.enter_async_context(session(url))
            endpoint.send(call(1, "slow"))
            await ask(endpoint, call(2, "slow_state", until="running"))
        lost = await hear(endpoint)
        assert (lost.id, lost.may_have_run) == (1, True)
        refused = await ask(endpoint, call(3, "echo", message=""))
        assert "connection refused" in refused.reason and not refused.may_have_run
        with sdk_server(port=urlsplit(url).port), pytest.raises(Closed) as closed:
            await ask(endpoint, call(4, "echo", message=""))
    assert list(closed.value.unrun) == [4]
