"""The folder store under real pressure: twenty processes, SIGKILL, and a disk that is really full."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mcp_guard.retrieval.stores import open_store
from mcp_guard.retrieval.stores.folder import Folder
from tests.retrieval.stores.records import bytes_in, holds, put, record_files

pytestmark = [pytest.mark.interop, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

LIMIT = 12 << 20
SIZES = (500, 70_000, 900_000)


def in_a_process(function, *arguments):
    program = f"from {__name__} import {function.__name__} as work; work(*{arguments!r})"
    return [sys.executable, "-c", program]


def write_read_and_sweep(seed):
    """Print a line for each record of any guard that was read and found right, until killed."""
    chance = random.Random(seed)
    with open_store(None, LIMIT, chance.choice([0.3, 60])) as store:
        while True:
            written, wanted = chance.randrange(60), chance.randrange(60)
            put(store, str(written), SIZES[written % 3], chance.choice(["", "a session"]))
            store.add_note(b"note")
            if holds(store, str(wanted), SIZES[wanted % 3]):
                print("right", flush=True)
            store.sweep()


def test_twenty_guards_some_killed_never_serve_a_wrong_byte_and_keep_to_the_limit(monkeypatch):
    monkeypatch.setattr("mcp_guard.retrieval.stores.folder.LOCK_SECONDS", 60)
    path, chance = Path(os.environ["XDG_CACHE_HOME"]) / "mcp-guard" / "store-v1", random.Random(0)

    def start(seed):
        return subprocess.Popen(in_a_process(write_read_and_sweep, seed), stdout=subprocess.PIPE)

    def kill(guard):
        was_running = guard.poll() is None  # a wrong byte ends it
        guard.kill()
        guard.communicate()
        return was_running

    def being_written():
        return [file.name for file in record_files(path) if file.read_bytes()[60:61] != b"\1"]

    guards, fullest, torn = [start(seed) for seed in range(20)], 0, set()
    try:
        assert all(guard.stdout.readline() == b"right\n" for guard in guards)
        for seed in range(20, 40):
            time.sleep(0.1)
            with Folder(str(path), LIMIT, 60)._locked():
                assert kill(guards.pop(chance.randrange(19)))
                fullest = max(fullest, bytes_in(path))
                torn.update(being_written())
            assert kill(guards.pop(chance.randrange(19)))  # this one may hold the lock
            guards += [start(seed), start(-seed)]
    finally:
        were_running = [kill(guard) for guard in guards]
    assert all(were_running)
    assert torn
    assert LIMIT / 2 < fullest <= LIMIT
    with open_store(None, LIMIT, 60) as store:
        assert any([holds(store, str(number), SIZES[number % 3]) for number in range(60)])  # noqa: C419


def fill_the_disk(store_name, size):
    with open_store(store_name, 1 << 30, 60) as store:
        count = (12 << 20) // size
        assert all(put(store, str(number), size) for number in range(count))
        assert not put(store, "larger than the disk", 5 << 20)
        kept = [number for number in range(count) if holds(store, str(number), size)]
        assert kept == list(range(kept[0], count))
        assert len(kept) * size > 2 << 20


@pytest.mark.parametrize("size", [30_000, 700_000])
@pytest.mark.parametrize("store", [None, "temporary"])
def test_a_full_disk_evicts_the_oldest(tmp_path, store, size):
    on_a_small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m disk "$TMPDIR" && "$@"', "sh"]
    environment = {**os.environ, "TMPDIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    if subprocess.run([*on_a_small_disk, "true"], env=environment).returncode:
        pytest.skip("this user may not mount a file system of its own")
    command = [*on_a_small_disk, *in_a_process(fill_the_disk, store, size)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ids end with this guard" not in done.stderr
