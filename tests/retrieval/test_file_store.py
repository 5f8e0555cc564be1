import os
import stat
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from mcp_guard.clipping.views import Original
from mcp_guard.config.settings import Settings
from mcp_guard.retrieval.stores.layout import pack
from mcp_guard.retrieval.stores.segment import Segment
from mcp_guard.retrieval.stores.store import new_id, open_store
from tests.retrieval.shelf import Originals, original
from tests.support.processes import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at open files through /proc")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def shelf_with(folder):
    with ExitStack() as stack:
        yield lambda **settings: Originals(stack.enter_context(open_store(Settings(**settings))))


def open_files(folder):
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            if os.readlink(link).startswith(f"{folder}/"):
                found.append(link.stat())
    return found


def test_files_are_private_nameless_made_late_and_closed_with_the_store(folder):
    with open_store(Settings()) as store:
        assert open_files(folder) == []
        Originals(store).keep("text")
        [file] = open_files(folder)
        assert (stat.S_IMODE(file.st_mode), file.st_nlink) == (0o600, 0)
    assert open_files(folder) == list(folder.iterdir()) == []


def test_the_oldest_go_first_and_disk_and_descriptors_stay_bounded(shelf_with, folder):
    shelf = shelf_with(store_max_bytes=1_000_000)
    asks = []
    for number in range(3000):
        asks.append(shelf.keep(f"{number:01000}"))
        if number % 50 == 0:
            assert sum(file.st_size for file in open_files(folder)) <= 1_000_000
            assert len(open_files(folder)) <= 33
    kept = [number for number, ask in enumerate(asks) if "isError" not in ask().result]
    assert kept == list(range(kept[0], 3000))
    assert len(kept) > 850
    assert all(int(asks[number]().data) == number for number in kept)


def test_an_original_larger_than_the_store_evicts_nothing_and_warns_once(shelf_with, caplog):
    shelf = shelf_with(store_max_bytes=10_000)
    ask = shelf.keep("small")
    assert not any(shelf.store.put(new_id(), original("x" * 10_001)) for _ in range(3))
    assert ask().data == "small"
    assert ["store_max_bytes" in message for message in caplog.messages] == [True]


def test_the_same_key_again_replaces_and_pushes_nothing_out(shelf_with):
    shelf = shelf_with(store_max_bytes=100_000)
    ask, kept_id = shelf.keep("older"), new_id()
    for number in range(200):
        assert shelf.store.put(kept_id, original(f"{number:03000}"))
    assert int(shelf.ask(id=kept_id).data) == 199
    assert ask().data == "older"


def test_expired_data_is_released_with_no_further_call(shelf_with, folder):
    shelf = shelf_with(store_ttl_seconds=0.1)
    for _ in range(2):
        ask = shelf.keep("text")
        wait_until(lambda: not open_files(folder))
        assert "expired" in ask().error


def test_a_record_expires_on_time_while_its_file_lives_on(shelf_with, monkeypatch):
    now = 0
    monkeypatch.setattr("mcp_guard.retrieval.stores.file_store.time.monotonic", lambda: now)
    shelf = shelf_with(store_ttl_seconds=1600)
    first = shelf.keep("first")
    now = 50
    second = shelf.keep("second")
    now = 1601
    assert "expired" in first().error
    assert second().data == "second"


def test_a_folder_that_cannot_be_written_warns_once_and_is_tried_again(shelf_with, folder, caplog):
    shelf = shelf_with()
    folder.rmdir()
    assert not any(shelf.store.put(new_id(), original("text")) for _ in range(3))
    assert ["cannot be written" in message for message in caplog.messages] == [True]
    folder.mkdir()
    assert shelf.keep("text")().data == "text"


def test_threads_each_read_their_own(shelf_with):
    shelf = shelf_with()
    texts = [str(number) * 3000 for number in range(300)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: shelf.keep(text)().data, texts)) == texts


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere no space can be reserved")
def test_a_large_original_reads_the_same_before_and_after_it_is_written(monkeypatch):
    may_write, write = threading.Event(), Segment._write
    monkeypatch.setattr(Segment, "_write", lambda *args: may_write.wait(20) and write(*args))
    large = Original(bytes(range(128)) * 8000, (), b'{"a":1}', True, 2000)
    record = b"".join(pack(large))
    ranges = [(0, 10), (20, 5000), (len(record) - 20, len(record) + 5)]
    with open_store(Settings()) as store:
        assert store.put("large", large)
        before = [store.fetch("large", *span) for span in ranges]
        assert store.put("next", large)
        may_write.set()
        assert store.put("too much to hold back", Original(b"x" * (64 << 20), (), None, True, 2000))
        assert before == [store.fetch("large", *span) for span in ranges] == [record[a:b] for a, b in ranges]


def test_a_spell_without_threads_loses_nothing_and_leaves_the_store_working(shelf_with, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    shelf = shelf_with()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        first = shelf.keep("x" * 600_000 + "first")
    second = shelf.keep("x" * 600_000 + "second")
    assert (first(offset=600_000).data, second(offset=600_000).data) == ("first", "second")


def test_an_original_that_arrives_after_the_close_still_expires(shelf_with, folder):
    shelf = shelf_with(store_ttl_seconds=0.1)
    shelf.keep("early")
    shelf.store.close()
    shelf.keep("late")
    wait_until(lambda: not open_files(folder))
