"""The write-back table, row by row. tests/interop/test_write_back.py has the real servers."""

import base64
import itertools
import json
import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.arguments import shown
from mcp_guard.arguments.targets import target_of
from mcp_guard.arguments.writeback import could_write_back
from mcp_guard.clipping.call import Call
from mcp_guard.config.settings import Settings
from mcp_guard.guard.actions import Cap
from mcp_guard.retrieval.stores import open_store
from mcp_guard.runtime.originals import Originals
from mcp_guard.wire.codec import Raw
from mcp_guard.wire.message import Message
from mcp_guard.wire.parse import parse
from tests.arguments.documents import BODY, FILES, MANGLINGS, RECORDS, REWRITES, unmarked, words
from tests.clipping.clipping import next_call, text, tool
from tests.support.values import values
from tests.support.wire_client import guarded, texts

PASSES, ONCE, EACH_TIME = [True, True], [False, True], [False, False]
A_MARK = "[mcp-guard: 4096 bytes cut]"
NOTES = FILES["notes.md"][:60_000]


class Client:
    """One guard's clips, retrievals and write-back checks, with no server."""

    def __init__(self, store, scope="", **settings):
        self.settings = Settings(**{"max_tool_result_bytes": 8192, **settings})
        self.originals = Originals(
            store, scope, "read_clipped_x" if self.settings.retain else None, self.settings
        )

    def call(self, arguments, **definition):
        params = {"arguments": Raw(json.dumps(arguments).encode())}
        return Call(
            tool(**definition), self.settings, (), Message(b"", {"method": "tools/call", "params": params})
        )

    def read(self, whole, **arguments):
        """What is shown of a tool's output."""
        answer = parse(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": [text(whole)]}}).encode())
        capped = self.originals.cap(Cap(answer, "tools/call", self.call(arguments), None, None))
        result = json.loads(capped.message.raw)["result"]
        self.id, (self.notice, preview) = result["_meta"]["mcp-guard/clipped"]["id"], texts(result)
        return preview

    def pages(self, clip_id=None, **arguments):
        while True:
            page = self.originals.read(json.dumps({"id": clip_id or self.id, **arguments}).encode())
            yield texts(page)[0]
            arguments = {**arguments, "line": None, "offset": page["_meta"]["mcp-guard/page"]["next_offset"]}
            if arguments["offset"] is None:
                return

    def refusal(self, arguments):
        call = self.call(arguments)
        return self.originals.check_write_back(call) if could_write_back(call) else None

    def write_twice(self, **arguments):
        return [self.refusal(arguments) is None for _ in range(2)]


@pytest.fixture
def clients():
    """Each call starts one more guard of the same user."""
    with ExitStack() as stack:
        yield lambda store=None, **settings: Client(
            stack.enter_context(open_store(store, 1 << 29, 3600)), **settings
        )


@pytest.fixture
def client(clients):
    return clients()


@pytest.fixture(scope="module")
def previews():
    """One guard that has read every file."""
    with open_store("temporary", 1 << 29, 3600) as store:
        client = Client(store)
        yield client, {name: client.read(whole, path=f"/{name}") for name, whole in FILES.items()}


@pytest.mark.parametrize("way", MANGLINGS)
def test_a_mangled_preview_is_refused_each_time_at_its_own_path(previews, way):
    (client, shown_of), (name, mangle) = previews, MANGLINGS[way]
    assert client.write_twice(path=f"/{name}", content=mangle(unmarked(shown_of[name]))) == EACH_TIME


@pytest.mark.parametrize("way", REWRITES)
def test_a_whole_file_or_a_new_one_passes(previews, way):
    name, rewrite = REWRITES[way]
    assert previews[0].refusal({"path": f"/{name}", "content": rewrite(FILES[name])}) is None


def test_a_refusal_gives_both_sizes_and_the_way_on(client):
    preview = unmarked(client.read(NOTES, path="/a"))
    final, once = (client.refusal({"path": path, "content": preview}).text for path in ("/a", "/b"))
    assert all(f" {size} bytes" in told for told in (final, once) for size in (60_000, len(preview)))
    assert "read all of it" in final
    assert "very same call" in once


def test_a_shown_field_is_refused_as_a_string_or_in_its_object_and_the_whole_field_passes(client):
    record = {"id": 7, "title": "The plan", "body": BODY[:90_000], "history": NOTES}
    page = json.loads(unmarked(client.read(json.dumps(record), id=7)))
    assert client.write_twice(id=7, body=page["body"]) == EACH_TIME
    assert client.write_twice(page_id="7", page=json.dumps(page)) == EACH_TIME
    assert client.write_twice(page=page) == EACH_TIME
    assert client.write_twice(updates=[{"id": 6, "body": NOTES.upper()[::-1]}, page]) == EACH_TIME
    assert client.write_twice(**page) == EACH_TIME
    assert client.write_twice(id=8, body=page["body"]) == ONCE
    assert client.write_twice(id=7, body=record["body"] + "more") == PASSES


@pytest.mark.parametrize(
    ("read", "write", "outcome"),
    [
        ({"path": "/a/b.md"}, {"file_path": "/a/./b.md"}, EACH_TIME),
        ({"path": "/a/b.md"}, {"path": "b.md"}, EACH_TIME),
        ({"path": "a/b.md"}, {"path": "/root/a/b.md"}, EACH_TIME),
        ({"path": "/home/me/b.md"}, {"path": "~/b.md"}, EACH_TIME),
        ({"path": "~/b.md"}, {"path": "/home/me/b.md"}, EACH_TIME),
        ({"path": "/a/b.md"}, {"doc": "/a/b.md"}, EACH_TIME),
        ({"doc": "/a/b.md"}, {"path": "/a/b.md"}, EACH_TIME),
        ({"uri": "file:///a/b%20c.md"}, {"path": "/a/b c.md"}, EACH_TIME),
        ({"path": "C:\\A\\b.md"}, {"path": "c:/a/b.md"}, EACH_TIME),
        ({"paths": ["/a", "/b"]}, {"path": "/b"}, EACH_TIME),
        ({"projectId": 1, "pageId": 2}, {"projectId": 1, "pageId": 2}, EACH_TIME),
        ({"doc": "readme", "limit": 5}, {"doc": "readme"}, EACH_TIME),
        ({"path": "/a/b.md"}, {"path": "/backup/b.md"}, ONCE),
        ({"projectId": 1, "pageId": 2}, {"projectId": 1, "pageId": 3}, ONCE),
        ({"repo_path": "/a"}, {"repo_path": "/a"}, ONCE),
        ({}, {}, ONCE),
    ],
)
def test_which_calls_name_the_same_target(client, read, write, outcome):
    assert client.write_twice(**write, content=unmarked(client.read(NOTES, **read))) == outcome


def test_paths_that_share_one_of_their_two_hashes_are_not_the_same_target(clients):
    def hashes(path):
        return target_of(json.dumps({"path": path}).encode()).any_of

    client, own = clients(max_tool_result_bytes=131_072), hashes("/code.py")
    for shared in own:
        paths = (f"/{number}.csv" for number in itertools.count())
        client.read(FILES["rows.csv"], path=next(path for path in paths if hashes(path) & own == {shared}))
    assert client.write_twice(path="/code.py", content=f"# Title\n{A_MARK}") == ONCE
    client.read(FILES["code.py"], path="/code.py")
    assert client.write_twice(path="/code.py", content=FILES["code.py"].replace("value", "item")) == PASSES


@pytest.mark.parametrize(
    ("old", "new"), [("oldText", "newText"), ("old_string", "new_string"), ("search", "replace")]
)
def test_an_edit_passes_unless_it_adds_a_mark(client, old, new):
    preview = client.read(NOTES, path="/a")
    for edit in ({old: A_MARK, new: ""}, {old: preview, new: f"more {preview}"}):
        assert client.write_twice(path="/a", **edit) == PASSES
        assert client.write_twice(path="/a", edits=[edit] * 99) == PASSES
        assert client.write_twice(path="/a", edits=json.dumps([edit])) == PASSES
    assert client.write_twice(path="/a", edits=[{old: "x", new: preview}]) == EACH_TIME
    assert client.write_twice(path="/a", **{old: "", new: unmarked(preview)}) == EACH_TIME
    assert client.write_twice(path="/b", **{old: "x", new: A_MARK}) == ONCE


@pytest.mark.parametrize("key", ["message", "pattern", "command"])
def test_a_message_or_a_search_that_quotes_a_mark_passes_when_repeated(client, key):
    assert client.write_twice(**{key: f"Remove {A_MARK}"}) == ONCE
    client.read(NOTES, path="/a")
    assert client.write_twice(path="/a", **{key: f"Remove {A_MARK}"}) == ONCE
    assert client.write_twice(path="/a", content=f"# Title\n{A_MARK}") == EACH_TIME


def test_a_marked_preview_of_one_file_never_replaces_another_that_was_clipped(client):
    client.read(FILES["code.py"], path="/b")
    assert client.write_twice(path="/b", content=client.read(NOTES, path="/a")) == EACH_TIME


def test_a_value_that_only_opens_as_the_original_is_refused_once_and_a_quotation_passes(client):
    client.read(NOTES, path="/a")
    assert client.write_twice(path="/a", content=NOTES[:500]) == ONCE
    assert client.write_twice(path="/a", content=NOTES[300:900]) == PASSES


def test_an_original_just_over_the_cap_is_told_from_its_preview(clients):
    client, whole = clients(keep="head"), NOTES[:8400]
    assert client.write_twice(path="/a", content=unmarked(client.read(whole, path="/a"))) == EACH_TIME
    assert client.write_twice(path="/a", content=whole.replace("\n\n", "\n")) == PASSES


def test_pages_are_partial_copies_until_all_has_been_read_even_by_a_guard_a_call(clients):
    first = clients(keep="head")
    preview = first.read(NOTES, path="/a")
    offset, seen = next_call(first.notice)["offset"], unmarked(preview)
    while offset < len(NOTES):
        assert clients().write_twice(path="/a", content=seen[-7000:]) == EACH_TIME
        page = next(clients().pages(first.id, offset=offset))
        offset, seen = offset + len(page), seen + page
    assert clients().write_twice(path="/a", content=seen[:9000]) == PASSES
    assert clients().write_twice(path="/a", content=preview) == EACH_TIME


def test_a_gap_a_search_or_an_earlier_reading_is_not_reading_it_all(client):
    whole = json.dumps(RECORDS[:600])
    preview = client.read(whole, path="/a")
    for partly in ({"offset": 30_000}, {"grep": "open"}, {"jq": "map(.name)"}):
        list(client.pages(**partly))
        assert client.write_twice(path="/a", content=preview) == EACH_TIME
    list(client.pages())
    assert client.write_twice(path="/a", content=unmarked(preview)) == PASSES
    assert client.write_twice(path="/a", content=unmarked(client.read(whole, path="/a"))) == EACH_TIME


def test_a_field_that_was_read_to_its_end_may_be_cut_short(client):
    client.read(json.dumps({"id": 7, "body": BODY[:90_000], "history": NOTES}), id=7)
    first, *_ = client.pages(part=".body")
    assert client.write_twice(id=7, body=first) == PASSES


def test_what_another_session_has_read_excuses_nothing(clients):
    one, another = clients(scope="one"), clients(scope="another")
    preview = unmarked(one.read(NOTES, path="/a"))
    another.read(NOTES, path="/a")
    list(another.pages())
    assert one.write_twice(path="/a", content=preview) == EACH_TIME
    assert another.write_twice(path="/a", content=preview) == PASSES


def test_a_file_that_has_shrunk_and_been_read_again_is_judged_as_it_is_now(client):
    client.read(NOTES, path="/a")
    client.read(NOTES[:20_000], path="/a")
    assert client.write_twice(path="/a", content=NOTES[:20_000]) == PASSES


def test_another_guard_knows_what_was_shown_and_what_was_refused(clients):
    preview = unmarked(clients().read(NOTES, path="/a"))
    assert clients(retain=False).write_twice(path="/a", content=preview) == EACH_TIME
    assert [clients().refusal({"path": "/b", "content": preview}) is None for _ in range(2)] == ONCE


@pytest.mark.parametrize("settings", [{"retain": False}, {"store": "temporary"}])
def test_with_no_shared_store_the_guard_itself_remembers_and_writes_no_note(clients, settings):
    client = clients(**settings)
    preview = unmarked(client.read(NOTES, path="/a"))
    assert [client.write_twice(path=path, content=preview) for path in ("/a", "/b")] == [EACH_TIME, ONCE]
    assert not Path(os.environ["XDG_CACHE_HOME"]).exists()


def test_a_note_is_short_and_holds_no_text_path_or_id(client):
    client.read(NOTES, path="/secret/plans.md")
    [note] = client.originals.store.notes_since(None)[1]
    assert len(note) < 1000
    for word in {"secret", "plans", client.id, *re.findall(r"\w{5,}", NOTES)}:
        assert word.encode() not in base64.b64decode(note)


def test_a_page_that_is_read_again_adds_no_note(client):
    client.read(NOTES, path="/a")
    assert len({next(client.pages(offset=20_000)) for _ in range(3)}) == 1
    assert len(client.originals.store.notes_since(None)[1]) == 2


def test_a_note_of_version_1_still_stops_a_write(client):
    client.originals.store.add_note(
        b"maVjbGlwMc+CVMMpqShQ9s7jsMRCy0HazknHfJ5Qy0IF+ihY75PKkpLR8bzNe1yQkZfNAZjNU5rNcvORzti6+tiUzmXUENDO"
        b"1MQiIc5eciGVzvEE0CfEAJPOFbQ7CM6pQJU7zkyx8C+BzXLzkZIAzQJYwg=="
    )
    lines = "".join(f"item {n} has the value {n * n}\n" for n in range(1000))[:600].splitlines()
    assert client.write_twice(path="/a", content="\n".join(lines[2:])) == EACH_TIME
    assert client.write_twice(path="/a", content="\n".join(reversed(lines))) == EACH_TIME
    assert client.write_twice(path="/b", content="\n".join(lines[2:])) == ONCE


def test_notes_that_are_torn_or_of_another_version_are_passed_over(clients):
    reader = clients()
    preview = unmarked(reader.read(NOTES, path="/a"))
    [note] = reader.originals.store.notes_since(None)[1]
    for bad in (
        note[:99],
        note[:100],
        b"?",
        base64.b64encode(base64.b64decode(note).replace(b"clip1", b"clip9")),
    ):
        reader.originals.store.add_note(bad)
    assert clients().write_twice(path="/a", content=preview) == EACH_TIME


def test_the_oldest_clips_and_those_that_have_expired_are_forgotten(clients, monkeypatch):
    monkeypatch.setattr(shown, "MOST_CLIPS", 8)
    client, brief = clients("temporary"), clients("temporary", store_ttl_seconds=1e-9)
    previews = [unmarked(client.read(words(2000), path=f"/{number}")) for number in range(9)]
    assert client.write_twice(path="/0", content=previews[0]) == PASSES
    assert client.write_twice(path="/8", content=previews[8]) == EACH_TIME
    assert brief.write_twice(path="/a", content=unmarked(brief.read(NOTES, path="/a"))) == PASSES


def test_only_a_large_or_marked_call_of_a_state_changing_tool_is_checked(clients):
    large = {"content": "x" * 300}
    assert could_write_back(clients().call(large))
    assert not could_write_back(clients().call({"content": "x" * 100}))
    assert not could_write_back(clients().call(large, annotations={"readOnlyHint": True}))
    assert not could_write_back(clients(validate="off").call(large))


@given(values, st.sampled_from(["path", "id", "edits", "oldText", "content"]))
def test_a_mark_is_found_among_any_other_arguments(previews, value, key):
    client = Client(previews[0].originals.store, max_tool_result_bytes=1024)
    client.read(NOTES[:2000], **{key: value})
    assert client.refusal({key: value, "text": [{"deep": [value, A_MARK]}]}) is not None


def test_a_preview_from_one_guard_process_is_refused_by_another():
    with guarded() as reader, guarded() as writer:
        reader.initialize()
        writer.initialize()
        result = reader.call("reply", result={"content": [text(FILES["list.json"])]})["result"]
        refusal = writer.call("write", content=unmarked(texts(result)[1]))["result"]
    assert "partial copy" in texts(refusal)[0]
