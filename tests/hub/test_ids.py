from mcp_guard.hub.ids import MAX_OPEN
from tests.hub.rig import Server, connected

RELATED = "io.modelcontextprotocol/related-task"
PROGRESS = "notifications/progress"


def ask(rig, server, request_id=0, method="sampling/createMessage", **params):
    """A request of a server, as the client sees it."""
    rig.server_says(server, {"id": request_id, "method": method, "params": params})
    return rig.got[-1]


def test_servers_may_use_the_same_id_and_progress_token():
    rig = connected(a=Server(), b=Server())
    seen = {name: ask(rig, name, _meta={"progressToken": 0}) for name in "ab"}
    for name, request in seen.items():
        rig.client_says({"method": PROGRESS, "params": {**request["params"]["_meta"], "message": name}})
        rig.client_says({"id": request["id"], "result": {"for": name}})
    for name, server in rig.servers.items():
        assert server.got[2:] == [
            {"jsonrpc": "2.0", "method": PROGRESS, "params": {"progressToken": 0, "message": name}},
            {"jsonrpc": "2.0", "id": 0, "result": {"for": name}},
        ]


def test_a_server_cancels_only_its_own_request():
    rig = connected(a=Server(), b=Server())
    ask(rig, "a")
    request = ask(rig, "b")
    for _ in range(2):
        rig.server_says("b", {"method": "notifications/cancelled", "params": {"requestId": 0}})
    assert [heard["params"] for heard in rig.heard("notifications/cancelled")] == [
        {"requestId": request["id"]}
    ]
    rig.client_says({"id": request["id"], "result": {}})
    assert len(rig.servers["b"].got) == 2


def test_the_answer_to_a_dead_process_does_not_reach_its_successor():
    rig = connected(a=Server(), b=Server())
    old, new = ask(rig, "a"), ask(rig, "a")
    rig.client_says({"id": old["id"], "result": {"for": "old"}})
    rig.client_says({"id": new["id"], "result": {"for": "new"}})
    assert [answer["result"] for answer in rig.servers["a"].got[2:]] == [{"for": "new"}]


def test_a_broken_answer_becomes_an_error_for_the_server_that_waits():
    rig = connected(a=Server(), b=Server())
    request = ask(rig, "a", "q")
    rig.client_says(b'{"jsonrpc":"2.0","id":%d,"result":{' % request["id"])
    assert (rig.servers["a"].got[-1]["id"], rig.servers["a"].got[-1]["error"]["code"]) == ("q", -32603)
    assert rig.got[-1] == request


def test_servers_do_not_wait_for_a_client_that_has_closed():
    rig = connected(a=Server(), b=Server())
    ask(rig, "a")
    rig.perform(rig.hub.client_closed())
    ask(rig, "b")
    assert all("closed" in server.got[-1]["error"]["message"] for server in rig.servers.values())


def test_a_flood_of_requests_from_one_server_is_refused_and_others_may_still_ask():
    rig = connected(a=Server(), b=Server())
    for number in range(MAX_OPEN + 5):
        ask(rig, "a", number)
    assert sum("error" in message for message in rig.servers["a"].got) == 5
    assert ask(rig, "b", method="roots/list")["method"] == "roots/list"


def test_a_request_on_behalf_of_a_task_names_it_as_each_side_knows_it():
    rig = connected(a=Server(), b=Server())
    request = ask(rig, "b", _meta={RELATED: {"taskId": "1"}})
    assert request["params"]["_meta"] == {RELATED: {"taskId": "b__1"}}
    rig.client_says({"id": request["id"], "result": request["params"]})
    assert rig.servers["b"].got[-1]["result"] == {"_meta": {RELATED: {"taskId": "1"}}}


def test_a_task_that_runs_in_the_client_keeps_its_id_and_is_shown_only_to_its_server():
    rig = connected(a=Server(), b=Server())
    made = {name: {"taskId": f"for-{name}"} for name in "ab"}
    for name, task in made.items():
        rig.client_says({"id": ask(rig, name, task={})["id"], "result": {"task": task}})
    assert ask(rig, "b", 1, "tasks/get", taskId="for-b")["params"] == made["b"]
    rig.client_says({"id": ask(rig, "b", 2, "tasks/list")["id"], "result": {"tasks": list(made.values())}})
    assert rig.servers["b"].got[-1]["result"] == {"tasks": [made["b"]]}
    rig.client_says({"method": "notifications/tasks/status", "params": made["a"]})
    assert ["notifications/tasks/status" in server.methods for server in rig.servers.values()] == [
        True,
        False,
    ]
