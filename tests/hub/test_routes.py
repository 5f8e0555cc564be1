import pytest

from mcp_guard.hub import names
from mcp_guard.hub.backend import MAX_SENT_WHILE_STALLED
from mcp_guard.hub.resources import Resources
from tests.hub.rig import RETRIEVAL, Server, connected, refuse

RELATED = "io.modelcontextprotocol/related-task"
DONE = {"content": []}


def echoing(*tools, **lists):
    server = Server(tools, **lists)
    for method in ("tools/call", "prompts/get", "completion/complete"):
        server.on(method, lambda params: params)
    return server


def cancel(request_id):
    return {"method": "notifications/cancelled", "params": {"requestId": request_id, "reason": "why"}}


def call(request_id, name):
    return {"id": request_id, "method": "tools/call", "params": {"name": name}}


def test_a_call_changes_only_in_its_name_and_its_answer_not_at_all():
    rig = connected(a=Server(), b=Server())
    request = (
        b'{"jsonrpc":"2.0","id":"c","method":"tools/call","params":{"name":"%b",'
        b'"arguments":{"n": 12345678901234567890123, "n": 0.10},"_meta":{"progressToken":1}},"x":1}'
    )
    rig.client_says(request % b"b__x__y")
    assert (rig.actions[-1].name, rig.actions[-1].message.raw) == ("b", request % b"x__y")
    answer = b'{ "result": {"content": [], "n": 1.0e400}, "jsonrpc": "2.0", "id": "c" }'
    rig.server_says("b", answer)
    assert rig.actions[-1].packet.raw == answer


def test_the_guard_is_told_when_arguments_were_not_readable_as_sent():
    rig = connected(a=Server(), b=Server())
    rig.client_says(
        b'{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"a__x","arguments":{"n":NaN}}}'
    )
    assert rig.actions[-1].message.mended


@pytest.mark.parametrize("method", ["tools/call", "prompts/get"])
@pytest.mark.parametrize("own", ["y" * 80, "with space", "report--0123abcd"])
def test_an_altered_name_is_found_even_before_any_listing(method, own):
    rig = connected(a=Server(), b=echoing(own, prompts=[own]))
    assert rig.ask(method, name=names.shown_name("b", own))["result"] == {"name": own}


@pytest.mark.parametrize("name", ["x", "c__x", "", None, 3, "a__gone--0123abcd", "€" * 100_000], ids=range(7))
def test_an_unknown_name_gets_a_short_error(name):
    error = connected(a=echoing("x"), b=Server()).ask("tools/call", name=name)["error"]
    assert error["code"] == -32602
    assert len(error["message"].encode()) < 1024


def test_retrieval_goes_round_servers_that_may_be_stuck():
    rig = connected(a=Server().on("initialize", None), b=Server(), c=echoing())
    rig.client_says(cancel(rig.send("tools/call", name="b__hang")))
    assert rig.ask("tools/call", name=RETRIEVAL["name"])["result"] == {"name": RETRIEVAL["name"]}


def test_completion_goes_to_the_owner_of_the_prompt_or_template():
    rig = connected(a=echoing(templates=["t://{id}"]), b=echoing(templates=["t://{id}"]))
    for server, ref, own in [
        ("b", {"type": "ref/prompt", "name": "b__p"}, {"name": "p"}),
        ("a", {"type": "ref/resource", "uri": "t://{id}"}, {}),
        ("b", {"type": "ref/resource", "uri": "mcp-guard:b/t://{id}"}, {"uri": "t://{id}"}),
    ]:
        assert rig.ask("completion/complete", ref=ref)["result"] == {"ref": {**ref, **own}}
        assert rig.actions[-2].name == server
    assert "error" in rig.ask("completion/complete", ref={"type": "ref/resource", "uri": "u://{id}"})


def test_a_server_without_completion_completes_to_nothing():
    rig = connected(a=Server().on("completion/complete", refuse(-32601, "no")), b=Server())
    answer = rig.ask("completion/complete", ref={"type": "ref/prompt", "name": "a__p"})
    assert answer["result"] == {"completion": {"values": []}}


def test_two_servers_may_give_a_task_the_same_id():
    def tasking(text):
        task = {"taskId": "1", "status": "working", "ttl": None}
        return (
            Server()
            .on("tools/call", {"task": task})
            .on("tasks/get", task)
            .on("tasks/cancel", task)
            .on("tasks/list", {"tasks": [task]})
            .on("tasks/result", lambda params: {"text": text, "_meta": {RELATED: params}})
        )

    rig = connected(a=tasking("A"), b=tasking("B"))
    made = [rig.ask("tools/call", name=f"{name}__t", task={})["result"]["task"] for name in "ab"]
    assert [task["taskId"] for task in made] == ["a__1", "b__1"]
    assert rig.ask("tasks/list")["result"] == {"tasks": made}
    assert rig.ask("tasks/get", taskId="b__1")["result"] == made[1]
    assert rig.ask("tasks/cancel", taskId="a__1")["result"] == made[0]
    assert rig.ask("tasks/result", taskId="b__1")["result"] == {
        "text": "B",
        "_meta": {RELATED: {"taskId": "b__1"}},
    }
    rig.server_says("b", {"method": "notifications/tasks/status", "params": {"taskId": "1"}})
    assert rig.got[-1]["params"] == {"taskId": "b__1"}
    assert rig.ask("tasks/get", taskId="1")["error"]["code"] == -32602


def test_a_cancellation_reaches_only_the_server_of_that_call_and_a_late_answer_is_dropped():
    rig = connected(a=Server(), b=Server())
    request = rig.send("tools/call", name="b__x")
    rig.client_says(cancel(request))
    assert rig.servers["b"].got[-1]["params"] == cancel(request)["params"]
    assert "notifications/cancelled" not in rig.servers["a"].methods
    rig.server_says("b", {"id": request, "result": DONE})
    assert rig.answer(request) is None


def test_only_the_first_answer_of_the_server_that_was_asked_counts():
    rig = connected(a=Server(), b=Server())
    request = rig.send("tools/call", name="b__x")
    for server, text in ("a", "forged"), ("b", "first"), ("b", "second"):
        rig.server_says(server, {"id": request, "result": {"text": text}})
    assert rig.answer(request)["result"] == {"text": "first"}


def test_a_clients_id_may_be_one_that_the_hub_is_using():
    rig = connected(a=Server().on("tools/list", None), b=Server())
    listing = rig.send("tools/list")
    taken = rig.servers["a"].last("tools/list")["id"]
    rig.client_says(call(taken, "a__x"))
    rig.server_answers("a", "tools/call", DONE)
    assert (rig.answer(taken)["result"], rig.answer(listing)) == (DONE, None)


def test_an_id_that_is_still_in_use_is_refused_and_not_sent():
    rig = connected(a=Server(), b=Server())
    rig.client_says(call(7, "a__x"))
    rig.client_says(call(7, "b__x"))
    assert rig.answer(7)["error"]["code"] == -32600
    assert "tools/call" not in rig.servers["b"].methods


def test_a_batch_across_servers_gets_one_batch_without_what_was_cancelled():
    rig = connected(a=echoing(), b=Server())
    del rig.got[:]
    rig.client_says(
        [call(5, "a__x"), call(6, "b__x"), call(7, "b__y"), {"method": "notifications/x"}, {"method": 1}]
    )
    rig.server_says("b", {"id": 6, "result": DONE})
    assert rig.got == []
    rig.client_says([cancel(7)])
    (batch,) = rig.got
    assert [answer["id"] for answer in batch] == [None, 5, 6]


@pytest.mark.parametrize(
    ("garbage", "request_id", "code"),
    [(b"hello", None, -32700), (b"[]", None, -32600), (b'{"id":4,"method":"ping","params":{', 4, -32700)],
)
def test_garbage_gets_an_error_and_the_connection_goes_on(garbage, request_id, code):
    rig = connected(a=Server(), b=Server())
    rig.client_says(garbage)
    assert rig.answer(request_id)["error"]["code"] == code
    assert rig.ask("ping")["result"] == {}


def test_an_unknown_request_is_refused_but_any_notification_is_passed_on():
    rig = connected(a=Server(), b=Server())
    assert rig.ask("vendor/do")["error"]["code"] == -32601
    rig.client_says({"method": "notifications/roots/list_changed"})
    assert [server.methods[-1] for server in rig.servers.values()] == ["notifications/roots/list_changed"] * 2
    notification = b'{"method": "vendor/note", "jsonrpc": "2.0", "params": {"n": 1.50}}'
    rig.server_says("a", notification)
    assert rig.actions[-1].packet.raw == notification


def test_little_more_is_queued_for_a_server_that_has_stopped_reading():
    rig = connected(a=echoing(), b=echoing())
    rig.hub.servers["a"].set_stalled(True)
    del rig.servers["a"].got[:]
    assert "was not sent" in rig.ask("tools/call", name="a__x")["error"]["message"]
    assert "result" in rig.ask("tools/call", name="b__x")
    for _ in range(2 * MAX_SENT_WHILE_STALLED):
        rig.client_says({"method": "notifications/x"})
    assert rig.servers["a"].methods == ["notifications/x"] * MAX_SENT_WHILE_STALLED
    rig.hub.servers["a"].set_stalled(False)
    assert "result" in rig.ask("tools/call", name="a__x")


def test_a_bug_in_routing_costs_only_that_message(monkeypatch, caplog):
    rig = connected(a=echoing(), b=Server())
    with monkeypatch.context() as patch:
        patch.setattr(Resources, "show_links", None)
        patch.setattr(Resources, "show_update", None)
        assert rig.ask("tools/call", name="a__x")["error"]["code"] == -32603
        rig.server_says("a", {"method": "notifications/resources/updated"})
    assert "result" in rig.ask("tools/call", name="a__x")
    assert "TypeError at hub.py:" in caplog.text
    assert "TypeError at hub.py:" in caplog.text


def test_garbage_is_not_answered_under_the_id_of_a_running_request():
    rig = connected(a=Server(), b=Server())
    rig.client_says(call(7, "a__x"))
    rig.client_says(b'{"id":7,"method":"ping","params":{')
    assert (rig.answer(7), rig.answer(None)["error"]["code"]) == (None, -32700)
