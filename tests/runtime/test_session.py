import json

import pytest

from mcp_guard.runtime.session import RequestFailed, Session, converse
from mcp_guard.transports.endpoint import Closed
from mcp_guard.wire import codec, message
from mcp_guard.wire.protocol import is_stateless

pytestmark = pytest.mark.anyio

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "old"}}
DISCOVERED = {"capabilities": {"tools": {}}, "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "new"}}}


class Scripted:
    """Answers each method with its results in turn. A number is an error's code."""

    def __init__(self, script):
        self.script = script
        self.seen = []

    async def __call__(self, client):
        while True:
            try:
                request = await client.receive()
            except Closed:
                return
            self.seen.append(request)
            if request.is_request:
                answer = (self.script.get(request.method) or [-32601]).pop(0)
                if isinstance(answer, int):
                    client.send(message.error_response(request.id, answer, f"{request.method} gave {answer}"))
                else:
                    client.send(message.response(request.id, answer))


async def greeting(session):
    await session.list_tools()
    return session.revision, codec.get(session.server_info, "name")


async def call(session):
    return await session.call_tool("tool", {})


async def test_a_handshake_server_is_never_probed():
    server = Scripted({"initialize": [HELLO]})
    assert await converse(server, greeting) == ("2025-06-18", "old")
    assert [seen.method for seen in server.seen] == ["initialize", "notifications/initialized", "tools/list"]


@pytest.mark.parametrize("code", [-32601, -32602, -32022])
async def test_a_stateless_server_gets_the_revision_with_each_request(code):
    server = Scripted({"initialize": [code], "server/discover": [DISCOVERED], "tools/list": [{"tools": []}]})
    assert await converse(server, greeting) == ("2026-07-28", "new")
    assert [is_stateless(seen) for seen in server.seen] == [False, True, True]


@pytest.mark.parametrize(
    ("initialize", "discover", "cause"),
    [(-32602, -32601, "initialize gave -32602"), (-32601, -32022, "discover gave -32022")],
)
async def test_when_both_eras_fail_the_more_telling_error_is_raised(initialize, discover, cause):
    with pytest.raises(RequestFailed, match=cause):
        await converse(Scripted({"initialize": [initialize], "server/discover": [discover]}), greeting)


async def test_a_listing_of_the_wrong_shape_is_a_failure():
    with pytest.raises(RequestFailed, match="no list of tools"):
        await converse(Scripted({"initialize": [HELLO], "tools/list": [{"tools": [3]}]}), Session.list_tools)


@pytest.mark.parametrize("second", [{"tools": [{"name": "a"}], "nextCursor": ""}, -32602])
async def test_a_server_that_ends_its_list_with_an_empty_cursor_has_each_tool_once(second):
    server = Scripted(
        {"initialize": [HELLO], "tools/list": [{"tools": [{"name": "a"}], "nextCursor": ""}, second]}
    )
    assert [codec.get(tool, "name") for tool in await converse(server, Session.list_tools)] == ["a"]


async def test_a_call_is_retried_with_the_state_that_the_server_hands_back():
    answers = [{"resultType": "input_required", "requestState": "half"}, {"content": []}]
    server = Scripted({"initialize": [HELLO], "tools/call": answers})
    assert list(await converse(server, call)) == ["content"]
    assert json.loads(server.seen[-1].raw)["params"]["requestState"] == "half"


async def test_a_call_that_needs_a_person_is_a_failure():
    asking = {"resultType": "input_required", "inputRequests": {"name": {"method": "elicitation/create"}}}
    with pytest.raises(RequestFailed, match="asks for more input"):
        await converse(Scripted({"initialize": [HELLO], "tools/call": [asking]}), call)


async def test_a_service_that_ends_is_a_failure_and_not_a_hang():
    async def leave(_client):
        pass

    with pytest.raises(RequestFailed, match="closed"):
        await converse(leave, greeting)
