import itertools

import pytest

from mcp_guard.hub import lists
from mcp_guard.hub.requests import PATIENCE_SECONDS
from mcp_guard.rpc.outgoing import MAX_PAGES
from tests.hub.rig import Rig, Server, connected, refuse, tools_named

CHANGED = "notifications/tools/list_changed"


def paged(pages):
    """`pages` gives, for each cursor, a tool and the next cursor."""

    def handler(params):
        name, cursor = pages[params.get("cursor")]
        return {"tools": tools_named(name), "nextCursor": cursor}

    return Server().on("tools/list", handler)


def test_lists_keep_the_order_of_the_config_and_all_but_the_name_of_each_entry():
    rig = connected(b=Server().on("tools/list", None), a=Server(["x"]))
    request = rig.send("tools/list")
    tool = b'{"name":"%b","inputSchema":{"type":"object","maximum":0.10000000000000000000001},"x-new":[1]}'
    sent_id = rig.servers["b"].last("tools/list")["id"].encode()
    rig.server_says("b", b'{"jsonrpc":"2.0","id":"%b","result":{"tools":[%b]}}' % (sent_id, tool % b"x"))
    assert rig.tool_names(request) == ["b__x", "a__x"]
    assert tool % b"b__x" in rig.actions[-1].packet.raw


def test_without_retention_there_is_no_retrieval_tool():
    rig = Rig({"a": Server().on("tools/list", {"tools": tools_named("x")})}, retrieval=None).initialize()
    assert rig.ask("tools/list")["result"] == {"tools": tools_named("a__x")}
    assert rig.ask("tools/call")["error"]["code"] == -32602


def test_every_page_is_read_and_an_empty_cursor_is_one():
    rig = connected(a=paged({None: ("x", ""), "": ("y", "2"), "2": ("z", None)}), b=Server(["w"]))
    assert rig.tool_names() == ["a__x", "a__y", "a__z", "b__w"]


def test_a_looping_cursor_ends_the_list_without_repeats(caplog):
    rig = connected(a=paged({None: ("x", "1"), "1": ("y", "2"), "2": ("x", "1")}), b=Server(["w"]))
    assert rig.tool_names() == ["a__x", "a__y", "b__w"]
    assert "same cursor again" in caplog.text


def test_an_endless_list_is_cut(caplog):
    cursors = itertools.count()
    endless = Server().on("tools/list", lambda _: {"tools": [], "nextCursor": str(next(cursors))})
    assert connected(a=endless, b=Server(["w"])).tool_names() == ["b__w"]
    assert endless.methods.count("tools/list") == MAX_PAGES
    assert "longer than 1000 pages" in caplog.text


def test_a_very_large_list_comes_in_pages(monkeypatch):
    monkeypatch.setattr(lists, "PAGE_BYTES", 200)
    names = [f"t{number}" for number in range(10)]
    rig = connected(a=Server(names), b=Server(names))
    pages = [rig.ask("tools/list")["result"]]
    while "nextCursor" in pages[-1]:
        pages.append(rig.ask("tools/list", cursor=pages[-1]["nextCursor"])["result"])
    assert len(pages) > 3
    listed = [tool["name"] for page in pages for tool in page["tools"]]
    assert listed == ["read_clipped_t", *(f"{server}__{name}" for server in "ab" for name in names)]


@pytest.mark.parametrize("cursor", ["next", "-1", 3, "9" * 5000])
def test_a_cursor_that_the_hub_did_not_give_is_refused(cursor):
    assert connected(a=Server(), b=Server()).ask("tools/list", cursor=cursor)["error"]["code"] == -32602


def test_a_server_is_not_asked_for_what_it_does_not_offer():
    rig = connected(a=Server(prompts=["p"], capabilities={}), b=Server(prompts=["q"]))
    assert rig.ask("prompts/list")["result"] == {"prompts": [{"name": "b__q"}]}
    assert "prompts/list" not in rig.servers["a"].methods


@pytest.mark.parametrize(
    "result", [{}, {"tools": None}, {"tools": {"name": "x"}}, {"tools": [1, {"name": 2}]}, []]
)
def test_a_list_of_the_wrong_shape_hides_no_other(result):
    assert connected(a=Server().on("tools/list", result), b=Server(["y"])).tool_names() == ["b__y"]


def test_an_entry_that_would_make_a_strict_client_refuse_the_whole_list_is_completed():
    sloppy = [{"name": "x", "description": None}, {"name": "y", "inputSchema": {}}]
    rig = connected(a=Server().on("tools/list", {"tools": sloppy}), b=Server())
    assert rig.ask("tools/list")["result"]["tools"][1:] == tools_named("a__x", "a__y")


def test_a_server_that_died_keeps_its_tools_listed():
    rig = connected(a=Server(["x"]), b=Server(["y"]))
    rig.tool_names()
    rig.servers["a"].on("tools/list", refuse(-32603, "it exited"))
    assert rig.tool_names() == ["a__x", "b__y"]


def test_a_list_that_failed_at_first_is_read_again_on_a_later_request():
    rig = connected(a=Server().on("tools/list", refuse(-32603, "not yet")), b=Server())
    assert rig.tool_names() == []
    rig.servers["a"].on("tools/list", {"tools": tools_named("x")})
    rig.wait(2)
    rig.ask("ping")
    assert len(rig.heard(CHANGED)) == 1


def test_the_pause_before_a_failed_list_is_read_again_starts_anew_after_a_success():
    failing = refuse(-32603, "not now")
    rig = connected(a=Server().on("prompts/list", failing), b=Server())
    for handler in [*[failing] * 6, {"prompts": []}, failing]:
        rig.servers["a"].on("prompts/list", handler)
        rig.ask("prompts/list")
    rig.wait(1)
    rig.ask("ping")
    assert rig.servers["a"].methods.count("prompts/list") == 9


def test_a_slow_list_is_waited_for_once_and_announced_without_starting_a_loop():
    rig = connected(a=Server().on("tools/list", None), b=Server(["y"]))
    first = rig.send("tools/list")
    rig.wait(PATIENCE_SECONDS)
    assert rig.tool_names(first) == rig.tool_names() == ["b__y"]
    rig.server_answers("a", "tools/list", {"tools": tools_named("x")})
    assert rig.tool_names() == ["a__x", "b__y"]
    assert rig.servers["a"].methods.count("tools/list") == 1

    rig.wait(60)
    again = rig.send("tools/list")
    rig.wait(PATIENCE_SECONDS)
    assert rig.tool_names(again) == ["a__x", "b__y"]
    rig.server_answers("a", "tools/list", {"tools": tools_named("x")})
    assert len(rig.heard(CHANGED)) == 1


def test_a_list_that_never_comes_is_asked_for_anew():
    rig = connected(a=Server().on("tools/list", None), b=Server())
    rig.send("tools/list")
    rig.wait(lists.LOST_SECONDS + 1)
    rig.servers["a"].on("tools/list", {"tools": tools_named("x")})
    assert rig.tool_names() == ["a__x"]
    assert "notifications/cancelled" in rig.servers["a"].methods


def test_a_request_after_a_change_is_not_answered_from_a_reading_that_began_before_it():
    rig = connected(a=Server().on("tools/list", None), b=Server())
    before = rig.send("tools/list")
    rig.server_says("a", {"method": CHANGED})
    after = rig.send("tools/list")
    rig.server_answers("a", "tools/list", {"tools": tools_named("old")})
    rig.server_answers("a", "tools/list", {"tools": tools_named("new")})
    assert (rig.tool_names(before), rig.tool_names(after)) == (["a__old"], ["a__new"])
    assert len(rig.heard(CHANGED)) == 1


def test_an_empty_list_waits_no_longer_for_a_slow_server_than_any_other():
    rig = connected(a=Server().on("prompts/list", None), b=Server(capabilities={}))
    request = rig.send("prompts/list")
    rig.wait(PATIENCE_SECONDS)
    assert rig.answer(request)["result"] == {"prompts": []}
