"""What the client gets: listings, retrievals, and results that come late."""

import gc

import pytest

from mcp_guard.guard import actions, results
from mcp_guard.wire import codec
from mcp_guard.wire.message import Message
from tests.guard.rig import Rig, listed
from tests.hub.rig import RETRIEVAL, tools_named
from tests.support.wire_client import STATELESS_META

OURS = RETRIEVAL["name"]
LARGE = {"content": [{"type": "text", "text": "x" * 9000}]}


def page(*names, cursor=None):
    return {"tools": tools_named(*names), "nextCursor": cursor}


@pytest.mark.parametrize("cursor", [None, ""], ids=["ends", "ends with an empty cursor"])
def test_a_client_that_sends_an_empty_cursor_for_none_gets_the_retrieval_tool_each_time(cursor):
    rig = Rig()
    rig.pages = {"": page("a", cursor=cursor)}
    assert [rig.tool_names(cursor="") for _ in range(2)] == [["a", OURS]] * 2


def test_an_empty_cursor_that_leads_to_a_second_page_does_not_list_the_retrieval_tool_again():
    rig = Rig()
    rig.pages = {None: page("a", cursor=""), "": page("b")}
    assert rig.tool_names() + rig.tool_names(cursor="") == ["a", OURS, "b"]


def test_a_nested_guard_of_the_same_name_is_listed_once_and_gets_the_ids_that_we_lack():
    rig = Rig()
    rig.pages = {None: page("a", OURS)}
    assert rig.tool_names() == ["a", OURS]
    rig.call(OURS, id="ours")
    theirs = rig.call(OURS, id="theirs")
    assert [job.is_nested for job in rig.jobs] == [True, True]
    rig.finish_job({"content": []})
    rig.finish_job(None)
    assert rig.ids_sent() == [theirs]


@pytest.mark.parametrize(("revision", "is_served"), [("2026-07-28", True), ("2099-01-01", False)])
def test_the_retrieval_tool_answers_only_in_a_revision_that_the_guard_speaks(revision, is_served):
    rig = Rig()
    meta = {**STATELESS_META, "io.modelcontextprotocol/protocolVersion": revision}
    rig.send("tools/call", name=OURS, arguments={"id": "a"}, _meta=meta)
    error = {"code": -32022, "data": {"supported": ["2026-07-28"], "requested": revision}}
    assert len(rig.jobs) == is_served
    assert [{key: got["error"][key] for key in error} for got in rig.got] == [error] * (not is_served)


def test_a_cancelled_calls_late_result_is_capped_even_if_its_id_is_used_again():
    rig = listed()
    rig.cancel(call := rig.call("text"))
    rig.client_says({"id": call, "method": "ping"})
    rig.server_says({"id": call, "result": LARGE})
    assert [type(job) for job in rig.jobs] == [actions.Cap]


def test_a_call_whose_result_is_still_being_clipped_is_answered_at_shutdown():
    rig = listed()
    rig.server_says({"id": rig.call("text"), "result": LARGE})
    rig.perform(rig.guard.shut_down())
    assert "shutting down. The call may have run" in rig.got[-1]["error"]["message"]


@pytest.mark.parametrize("ending", ["cancelled", "task"])
def test_a_remembered_call_keeps_its_target_and_its_meta_but_no_large_message(ending):
    rig, size = listed(recording=True), 123_457
    arguments = {"padding": "x" * size, "path": "/a"}
    call = rig.send("tools/call", name="text", arguments=arguments, _meta={"callId": "exec-1"})
    if ending == "cancelled":
        rig.cancel(call)
        rig.client_says({"id": call, "method": "ping"})
    else:
        rig.server_says({"id": call, "result": {"task": {"taskId": "t"}}})
        rig.finish_job()
        call = rig.send("tasks/result", taskId="t")
    rig.sent.clear()
    assert not [each for each in gc.get_objects() if type(each) is Message and 0 < len(each.raw) - size < 500]
    rig.server_says({"id": call, "result": LARGE})
    remembered = rig.jobs[0].call
    assert (codec.loads(remembered.arguments), list(remembered.request.meta)) == ({"path": "/a"}, ["callId"])
    rig.finish_job()
    assert [record.argument_bytes > size for record in rig.records] == [True]


def test_only_the_newest_of_the_servers_unanswered_requests_are_remembered(monkeypatch):
    monkeypatch.setattr(results, "REMEMBERED_ASKED", 3)
    rig = Rig()
    for number in range(5):
        rig.server_says({"id": number, "method": "ping"})
    for number in (1, 2):
        rig.client_says({"id": number, "result": {}})
    assert [sent.id for sent in rig.sent] == [2]
    rig.perform(rig.guard.lost("it exited"))
    assert [message.get("id") for message in rig.got[:5]] == [0, 1, 2, 3, 4]
    assert [message["params"]["requestId"] for message in rig.got[5:]] == [3, 4]
