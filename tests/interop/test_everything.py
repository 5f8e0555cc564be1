"""Every real client against the server that uses all of the protocol, directly and through the guard."""

import json
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.interop import clients
from tests.interop.programs import program, serving
from tests.support.side_by_side import (
    check_clipped,
    check_listing,
    next_call,
    paired,
    side_by_side,
    through_guard,
)
from tests.support.wire_client import GUARD, prefix_shown, texts

pytestmark = pytest.mark.interop

DOCUMENT = "demo://resource/static/document/features.md"


ROUTES = [
    *((client, "stdio") for client in clients.EVERY_CLIENT),
    *((client, transport) for client in ("python-auto", "ts1") for transport in ("streamableHttp", "sse")),
]
"""A client, and the transport between the guard and the server."""


@contextmanager
def guard_command(server, transport):
    if transport == "stdio":
        yield through_guard(server)
        return
    preload = Path(__file__).with_name("on_loopback.cjs")
    with serving([program("node"), "--require", preload, server[0], transport]) as url:
        yield [*GUARD, "run", "--url", url + ("/sse" if transport == "sse" else "/mcp")]


@pytest.fixture(scope="module", params=ROUTES, ids="-".join)
def pair(request, everything_server):
    name, transport = request.param
    with (
        guard_command(everything_server, transport) as guard,
        paired(partial(clients.connect, name), everything_server, guard) as pair,
    ):
        # The server adds the tools that ask the client, and then asks for the roots.
        pair.same(lambda client: client.wait_for("notifications/message", "Roots updated"))
        yield pair


def test_the_client_meets_the_server_and_its_tools(pair):
    assert pair.same(lambda client: client.greeting)["instructions"]
    assert pair.same_request("ping") == {}
    check_listing(pair)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("echo", {"message": "h\u00e9llo \U0001f600"}),
        ("get-sum", {"a": 0.1, "b": 2}),
        ("get-tiny-image", {}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-resource-links", {"count": 4}),
        ("get-structured-content", {"location": "Chicago"}),
    ],
)
def test_each_kind_of_result_is_untouched(pair, tool, arguments):
    result = pair.same_call(tool, **arguments)
    assert result["content"]
    assert not result.get("isError")


def test_a_number_sent_as_a_string_works_only_through_the_guard(pair):
    assert pair.direct.call("get-sum", a="1", b=2)["isError"]
    assert pair.guarded.call("get-sum", a="1", b=2) == pair.direct.call("get-sum", a=1, b=2)


def test_resources_pass(pair):
    assert DOCUMENT in [resource["uri"] for resource in pair.same_request("resources/list")["resources"]]
    assert pair.same_request("resources/templates/list")["resourceTemplates"]
    assert pair.same_request("resources/read", uri=DOCUMENT)["contents"][0]["text"]
    assert pair.same_request("resources/read", uri="demo://missing")["error"]


def test_a_subscription_brings_a_log_message_and_updates(pair):
    def scenario(client):
        client.request("logging/setLevel", {"level": "debug"})
        client.request("resources/subscribe", {"uri": DOCUMENT})
        logged = client.wait_for("notifications/message", DOCUMENT)
        client.call("toggle-subscriber-updates")
        update = client.wait_for("notifications/resources/updated")
        client.call("toggle-subscriber-updates")
        return logged["level"], update["uri"]

    assert pair.same(scenario) == ("info", DOCUMENT)


def test_prompts_and_completion_pass(pair):
    assert pair.same_request("prompts/list")["prompts"]
    prompt = pair.same_request("prompts/get", name="args-prompt", arguments={"city": "Oslo"})
    assert "Oslo" in prompt["messages"][0]["content"]["text"]
    ref, argument = {"type": "ref/prompt", "name": "completable-prompt"}, {"name": "department", "value": "E"}
    completion = pair.same_request("completion/complete", ref=ref, argument=argument)["completion"]
    assert completion["values"] == ["Engineering"]


def test_progress_arrives_in_order(pair):
    def scenario(client):
        result = client.call_with_progress("trigger-long-running-operation", duration=0.03, steps=3)
        return texts(result), [client.wait_for("notifications/progress")["progress"] for _ in range(3)]

    assert pair.same(scenario)[1] == [1, 2, 3]


@pytest.mark.parametrize(
    ("tool", "arguments", "method", "answer"),
    [
        ("trigger-sampling-request", {"prompt": "Hello"}, "sampling/createMessage", "a sampled reply"),
        ("trigger-elicitation-request", {}, "elicitation/create", "Ada"),
    ],
    ids=["sampling", "elicitation"],
)
def test_the_servers_question_and_the_clients_answer_pass(pair, tool, arguments, method, answer):
    result, question = pair.same(lambda client: (client.call(tool, **arguments), client.wait_for(method)))
    assert question
    assert answer in "".join(texts(result))


def test_changed_roots_are_fetched_again(pair):
    def scenario(client):
        client.request("notifications/roots/list_changed")
        client.wait_for("notifications/message", "Roots updated")
        return client.call("get-roots-list")

    assert "file:///nowhere/project" in texts(pair.same(scenario))[0]


@pytest.mark.parametrize("route", [list, through_guard], ids=["direct", "guarded"])
def test_a_cancellation_reaches_the_server_with_its_calls_id(connect, everything_server, tmp_path, route):
    # Nothing that this server says shows a cancellation, so its input is recorded.
    heard = tmp_path / "stdin.jsonl"
    with connect(route(["sh", "-c", 'tee "$0" | "$@"', str(heard), *everything_server])) as client:
        cancel = client.start_call("trigger-long-running-operation", duration=2, steps=100)
        client.wait_for("notifications/progress")
        cancel()
        client.wait_for("notifications/progress", '"progress": 100')
        assert client.request("ping") == {}
    messages = {message.get("method"): message for message in map(json.loads, heard.read_text().splitlines())}
    assert messages["notifications/cancelled"]["params"]["requestId"] == messages["tools/call"]["id"]


def test_a_tasks_result_is_untouched_when_small_and_clipped_when_large(everything_server):
    # Only version 1 of the TypeScript client has the tasks that this server speaks.
    connect = partial(clients.connect, "ts1")
    with side_by_side(
        connect, everything_server, "--max-tool-result-bytes", "4096", "--keep", "head"
    ) as pair:

        def scenario(client):
            result = client.call_as_task("simulate-research-query", topic="tides")
            client.wait_for("taskStatus", "completed")
            return result["content"]

        assert "tides" in pair.same(scenario)[0]["text"]
        topic = " ".join(f"word{number}" for number in range(2000))
        result = pair.guarded.call_as_task("simulate-research-query", topic=topic)
        tool, arguments = next_call(check_clipped(result, 4096))
        continued = prefix_shown(result) + texts(pair.guarded.call(tool, **arguments))[0]
        assert len(continued) > 4096
        assert f"# Research Report: {topic}".startswith(continued)
