import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_guard.clipping.views import Original
from mcp_guard.retrieval.stores import record_file
from mcp_guard.retrieval.stores.folder import Folder
from tests.retrieval.stores.records import bytes_in, holds, put, record_files, record_for
from tests.support.raw_server import log_text
from tests.support.wire_client import guarded, texts


def test_an_id_works_in_a_new_process_though_the_first_was_killed_at_once():
    with guarded("--name", "logs") as client:
        client.initialize()
        result = client.call("text", size=3_000_000)["result"]
        client.process.kill()
    with guarded("--name", "logs") as client:
        client.initialize()
        page = client.call("read_clipped_logs", id=result["_meta"]["mcp-guard/clipped"]["id"], offset=-500)
    assert texts(page["result"])[0] == log_text(3_000_000)[-500:]


def test_the_folder_is_private_made_late_and_tells_neither_text_nor_id(opened, folder):
    store = opened()
    store.sweep()
    assert store.fetch("the-secret-id", 0, 10) == b""
    assert not folder.parent.exists()
    assert store.put("the-secret-id", Original(b"private words " * 99, (), None, True, 2000))
    for path in folder.iterdir():
        assert not any(word in path.name.encode() + path.read_bytes() for word in (b"secret", b"private"))
    if sys.platform == "win32":  # the folder takes its rights from the user's own
        return
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o600}
    folder.chmod(0o755)
    put(store, "next", 10)
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_file_of_version_1_still_opens(opened, folder):
    folder.mkdir(parents=True)
    (folder / "7ed596f10a58ad3d6d47c5f0b12c6cbc").write_bytes(
        bytes.fromhex(
            "6d637067726430314bd0d20cdb2d34eb01c9c81c5c8bcae82700000000000000a20695a3388e5b27"
            "8b474b5c40ceda411e2d71e9afb33742c2ace1c20110635ab1ea7f7d684f73cd1bdab3afefc78066"
            "c8dae377ce851791342f593eb42714cca004aedb4f777f07b65a52a161ce435cb0b0d3ae"
        )
    )
    assert holds(opened(), "key", 4)


def test_a_file_with_any_byte_changed_or_missing_is_never_served(opened, folder, monkeypatch):
    monkeypatch.setattr(record_file, "STALLED_SECONDS", -1)
    store = opened()
    put(store, "key", 20)
    [path] = record_files(folder)
    sound = path.read_bytes()
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            path.unlink()
            path.write_bytes(damaged)
            assert store.fetch("key", 0, 10) == b""


def test_chunks_cannot_change_places_nor_files_names(opened, folder):
    store, step = opened(), record_file.CHUNK_BYTES + 16
    put(store, "key", 200_000)
    [path] = record_files(folder)
    sound, start = path.read_bytes(), record_file.file_size(0)
    (folder / record_file.file_name("other")).write_bytes(sound)
    path.write_bytes(sound[:start] + sound[start + step : start + 2 * step] * 2 + sound[start + 2 * step :])
    assert store.fetch("key", 0, 10) == store.fetch("other", 0, 10) == b""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux promises the space")
def test_a_large_original_is_written_after_the_answer_and_only_other_guards_wait_for_it(opened, monkeypatch):
    store, other, may_write, finish = opened(), opened(), threading.Event(), record_file.finish
    put(store, "first", 10)
    monkeypatch.setattr(record_file, "STALLED_SECONDS", 60)
    monkeypatch.setattr(record_file, "finish", lambda *args: may_write.wait(20) and finish(*args))
    assert put(store, "large", 600_000)
    assert holds(store, "large", 600_000)
    assert store.fetch("large", 30, 500_000) == record_for("large", 600_000)[30:500_000]
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(holds, other, "large", 600_000)
        with pytest.raises(TimeoutError):
            read.result(0.05)
        may_write.set()
        assert read.result()


def test_guards_share_one_limit_and_do_not_look_at_every_file_on_each_put(opened, folder, monkeypatch):
    stores, looks, listdir = [opened(max_bytes=200_000) for _ in range(3)], [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: looks.append(path) or listdir(path))
    assert all(put(stores[number % 3], str(number), 1000) for number in range(400))
    assert len(looks) < 30
    assert 180_000 < bytes_in(folder) <= 200_000
    assert holds(stores[1], "399", 1000)


def test_any_guard_sweeps_by_the_time_to_live_of_the_one_that_wrote(opened, folder, clock):
    short = opened(ttl_seconds=100)
    put(short, "short", 10)
    short.add_note(b"note")
    put(opened(ttl_seconds=1000), "long", 10)
    (folder / "stray").write_bytes(b"left by a guard that was killed")
    clock(102)
    opened(ttl_seconds=1).sweep()
    assert {path.name for path in folder.iterdir()} == {"tally", record_file.file_name("long")}


@pytest.mark.parametrize("damage", [b"", b"\0" * 20, b"\xff" * 99])
def test_a_damaged_tally_is_counted_again(opened, folder, damage):
    store = opened(max_bytes=10_000)
    put(store, "first", 6000)
    (folder / "tally").write_bytes(damage)
    assert put(store, "second", 6000)
    assert bytes_in(folder) <= 10_000


def test_the_folder_may_be_deleted_at_any_time(opened, folder):
    store = opened()
    put(store, "before", 10)
    shutil.rmtree(folder.parent)
    assert put(store, "after", 10)
    assert (holds(store, "before", 10), holds(opened(), "after", 10)) == (False, True)


def test_a_file_that_cannot_be_deleted_as_on_windows_stays_counted(opened, folder, monkeypatch):
    def unlink(path, unlink=os.unlink):
        if path.endswith(record_file.file_name("being read")):
            raise PermissionError
        unlink(path)

    store = opened(max_bytes=10_000)
    with monkeypatch.context() as patch:
        patch.setattr("mcp_guard.retrieval.stores.folder.LOCK_SECONDS", 0.01)
        patch.setattr(os, "unlink", unlink)
        for key in ("being read", *"abcdef"):
            assert put(store, key, 3000)
            assert bytes_in(folder) <= 10_000
        assert put(store, "being read", 2000)
    assert holds(store, "being read", 2000)


def test_where_the_folder_cannot_be_used_originals_are_kept_for_this_process(opened, folder, caplog):
    folder.parent.parent.parent.mkdir(exist_ok=True)
    folder.parent.parent.write_text("a file, where the cache folder belongs")
    store = opened()
    store.add_note(b"note")
    store.sweep()
    assert all(put(store, key, 10) and holds(store, key, 10) for key in "abc")
    assert not holds(opened(), "a", 10)
    assert ["ids end with this guard" in message for message in caplog.messages] == [True]


@pytest.mark.skipif(sys.platform == "win32", reason="needs user ids")
def test_a_folder_of_another_user_is_not_used(opened, folder, monkeypatch, caplog):
    folder.mkdir(parents=True)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert put(opened(), "key", 10)
    assert list(folder.iterdir()) == []
    assert "another user" in caplog.text


def test_a_guard_that_is_suspended_with_the_lock_costs_no_result(opened, folder, monkeypatch, caplog):
    monkeypatch.setattr("mcp_guard.retrieval.stores.folder.LOCK_SECONDS", 0.01)
    store = opened()
    with Folder(str(folder), 1000, 1)._locked():
        assert all(put(store, key, 10) and holds(store, key, 10) for key in "ab")
    assert "holds its lock" in caplog.text


def test_notes_take_room_from_no_session_that_is_within_its_share(opened):
    store = opened(max_bytes=100_000)
    assert put(store, "quiet", 42_000, "quiet")
    assert put(store, "busy", 55_000, "busy")
    for _ in range(5):
        store.add_note(b"x" * 1000)
    assert (holds(store, "quiet", 42_000), holds(store, "busy", 55_000)) == (True, False)


def test_only_the_new_notes_are_read_and_one_that_was_half_written_is_read_again(opened, folder):
    store = opened()
    for note in (b"first", b"second"):
        store.add_note(note)
    whole = (folder / "notes").read_bytes()
    (folder / "notes").write_bytes(whole[:-3])
    place, _ = store.notes_since(None)
    (folder / "notes").write_bytes(whole)
    place, notes = store.notes_since(place)
    assert notes == [b"second"]
    store.add_note(b"third")
    assert store.notes_since(place)[1] == [b"third"]


def test_notes_with_the_longest_time_to_live_survive_a_recount(opened, folder):
    store = opened(ttl_seconds=10**9)
    store.add_note(b"note")
    (folder / "tally").unlink()
    store.sweep()
    assert store.notes_since(None)[1] == [b"note"]


def test_notes_reach_other_guards_and_the_oldest_make_room(opened, folder):
    writer, reader = opened(max_bytes=80_000), opened()
    assert reader.notes_since(None)[1] == []
    writer.add_note(b"first")
    place, notes = reader.notes_since(None)
    assert (notes, reader.notes_since(place)[1]) == ([b"first"], [])
    for number in range(200):
        writer.add_note(b"%0100d" % number)
    numbers = [int(note) for note in reader.notes_since(place)[1]]
    assert numbers == list(range(numbers[0], 200))
    assert 4000 < bytes_in(folder) <= 10_100
