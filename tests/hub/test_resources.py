import pytest

from mcp_guard.hub.requests import LONGEST_WAIT_SECONDS
from tests.hub.rig import Server, connected, refuse

UPDATED = "notifications/resources/updated"


def holder(text, **lists):
    """A server that answers any read with this text."""
    server = Server(**lists).on("resources/subscribe", {}).on("resources/unsubscribe", {})
    return server.on("resources/read", lambda params: {"contents": [{"uri": params["uri"], "text": text}]})


def read(rig, uri):
    (content,) = rig.ask("resources/read", uri=uri)["result"]["contents"]
    assert content["uri"] == uri
    return content["text"]


def link_to(uri):
    return {"type": "resource_link", "uri": uri, "name": "n"}


def test_a_listed_uri_is_read_from_its_server_even_before_any_listing():
    rig = connected(a=holder("A", uris=["x://1"], templates=["x://{id}"]), b=holder("B", uris=["x://2"]))
    assert [read(rig, "x://2"), read(rig, "x://1")] == ["B", "A"]
    assert rig.servers["a"].methods.count("resources/read") == 1


@pytest.mark.parametrize(
    ("uri", "owner"),
    [
        ("db://t/users/rows", "B"),
        ("db://t/users", "A"),
        ("db://t/a/b/rows", "B"),
        ("q://s?x=1", "B"),
        ("q://s", "B"),
    ],
)
def test_a_uri_goes_to_the_template_that_fits_it_most_closely(uri, owner):
    rig = connected(
        a=holder("A", templates=["db://{+path}"]),
        b=holder("B", templates=["db://t/{table}/rows", "q://s{?x}"]),
    )
    assert read(rig, uri) == owner
    assert rig.servers["a"].methods.count("resources/read") == (owner == "A")


def test_templates_are_read_once_and_again_after_a_change():
    rig = connected(a=holder("A", templates=["x://{id}"]), b=holder("B"))
    assert [read(rig, "x://1"), read(rig, "x://2")] == ["A", "A"]
    assert rig.servers["a"].methods.count("resources/templates/list") == 1
    rig.servers["b"].on("resources/list", {"resources": [{"uri": "x://3"}]})
    rig.server_says("b", {"method": "notifications/resources/list_changed"})
    assert read(rig, "x://3") == "B"


def test_the_same_uri_and_template_on_two_servers_are_both_reachable():
    rig = connected(
        a=holder("A", uris=["x://1"], templates=["t://{id}"]),
        b=holder("B", uris=["x://1"], templates=["t://{n}"]),
    )
    uris = [entry["uri"] for entry in rig.ask("resources/list")["result"]["resources"]]
    assert uris == ["x://1", "mcp-guard:b/x://1"]
    assert [read(rig, uri) for uri in uris] == ["A", "B"]
    listed = rig.ask("resources/templates/list")["result"]["resourceTemplates"]
    assert [read(rig, entry["uriTemplate"].format(id=7, n=7)) for entry in listed] == ["A", "B"]
    assert rig.servers["b"].last("resources/read")["params"] == {"uri": "t://7"}


def test_an_alias_of_a_hub_behind_the_hub_is_not_taken_for_one_of_ours():
    rig = connected(a=holder("A", uris=["mcp-guard:b/x://1"]), b=holder("B"))
    (entry,) = rig.ask("resources/list")["result"]["resources"]
    assert read(rig, entry["uri"]) == "A"


def test_a_link_in_a_result_leads_to_the_server_that_gave_it():
    linking = {"content": [{"type": "text", "text": "see"}, link_to("x://1")]}
    rig = connected(a=holder("A").on("tools/call", linking), b=holder("B").on("tools/call", linking))
    first, second = (rig.ask("tools/call", name=name)["result"] for name in ("b__t", "a__t"))
    assert first == linking
    assert second["content"] == [linking["content"][0], link_to("mcp-guard:a/x://1")]
    assert [read(rig, "x://1"), read(rig, "mcp-guard:a/x://1")] == ["B", "A"]


def test_a_link_in_a_prompt_is_aliased_too_but_never_a_web_address():
    uris = ["x://1", "https://example.com/"]
    prompt = {"messages": [{"role": "user", "content": link_to(uri)} for uri in uris]}
    rig = connected(a=Server(uris=uris), b=Server().on("prompts/get", prompt))
    rig.ask("resources/list")
    messages = rig.ask("prompts/get", name="b__p")["result"]["messages"]
    assert [message["content"]["uri"] for message in messages] == ["mcp-guard:b/x://1", uris[1]]


def test_an_unlisted_uri_is_read_from_whichever_server_has_it_while_another_is_stuck():
    rig = connected(a=Server(), b=Server().on("resources/read", refuse(-32002, "no")), c=holder("C"))
    assert read(rig, "ui://page") == "C"
    assert rig.servers["a"].methods[-1] == "notifications/cancelled"


def test_a_uri_that_no_server_has_is_not_found_in_bounded_time():
    rig = connected(a=Server(), b=Server().on("resources/read", refuse(-32002, "no")))
    request = rig.send("resources/read", uri="x://1")
    rig.wait(LONGEST_WAIT_SECONDS)
    assert rig.answer(request)["error"] == {
        "code": -32002,
        "message": "No server has the resource 'x://1'. The server 'a' did not answer.",
    }


def test_the_owner_of_a_uri_has_no_time_limit_and_its_error_is_passed_on():
    rig = connected(a=Server(uris=["x://1"]), b=holder("B"))
    request = rig.send("resources/read", uri="x://1")
    rig.wait(3600)
    rig.server_says("a", {"id": request, "error": {"code": 7, "message": "locked"}})
    assert rig.answer(request)["error"] == {"code": 7, "message": "locked"}


def test_updates_come_under_the_uri_that_was_subscribed():
    rig = connected(a=holder("A", uris=["x://1"]), b=holder("B", uris=["x://1"]))
    for uri, server in ("mcp-guard:b/x://1", "b"), ("x://1", "a"):
        assert rig.ask("resources/subscribe", uri=uri)["result"] == {}
        rig.server_says(server, {"method": UPDATED, "params": {"uri": "x://1"}})
        assert rig.heard(UPDATED)[-1]["params"] == {"uri": uri}
    rig.ask("resources/unsubscribe", uri="mcp-guard:b/x://1")
    assert rig.servers["b"].last("resources/unsubscribe")["params"] == {"uri": "x://1"}
    assert "resources/unsubscribe" not in rig.servers["a"].methods


def test_a_subscription_to_an_unlisted_uri_is_made_and_ended_on_every_server():
    rig = connected(a=holder("A"), b=holder("B", uris=[]))
    rig.ask("resources/subscribe", uri="x://1")
    rig.servers["b"].on("resources/list", {"resources": [{"uri": "x://1"}]})
    rig.ask("resources/list")
    rig.ask("resources/unsubscribe", uri="x://1")
    for server in rig.servers.values():
        assert server.last("resources/subscribe")["params"] == server.last("resources/unsubscribe")["params"]


@pytest.mark.parametrize("method", ["resources/read", "resources/subscribe", "resources/unsubscribe"])
@pytest.mark.parametrize("uri", [None, ["x://1"]])
def test_a_uri_must_be_a_string(method, uri):
    assert connected(a=Server(), b=Server()).ask(method, uri=uri)["error"]["code"] == -32602


def test_a_subscription_that_was_refused_is_not_remembered():
    refusing = holder("A", uris=["x://1"]).on("resources/subscribe", refuse(-32603, "no"))
    rig = connected(a=refusing, b=holder("B"))
    assert "error" in rig.ask("resources/subscribe", uri="mcp-guard:a/x://1")
    rig.server_says("a", {"method": UPDATED, "params": {"uri": "x://1"}})
    assert rig.heard(UPDATED)[-1]["params"] == {"uri": "x://1"}
