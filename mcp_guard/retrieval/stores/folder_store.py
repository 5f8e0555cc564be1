"""The default store: encrypted files in the user's cache folder, which outlive the process.

Filling the page cache takes longer than clipping. So once the disk has promised the space for a
large record, it is written while the answer goes out, and a reader waits for it. A process's first
record is written before the answer, as some clients start a guard for one call and then kill it.
Where the folder cannot be used, a temporary store takes the record.
"""

import errno
import os
import threading
import time
from contextlib import suppress
from functools import cached_property
from io import FileIO

from mcp_guard.clipping.views import Original
from mcp_guard.retrieval.stores import pack, record_file
from mcp_guard.retrieval.stores.folder import Folder
from mcp_guard.retrieval.stores.room import RecordInfo, SweepTimer, Warnings, owner_of
from mcp_guard.retrieval.stores.temporary_store import TemporaryStore
from mcp_guard.system.files import reserve_space

STALLED_SECONDS = 1.0
"""An incomplete file that has not grown for this long has lost its writer."""

_BACKGROUND_BYTES = 1 << 19
_MOST_UNWRITTEN_BYTES = 16 << 20
_TRIES_ON_A_FULL_DISK = 4
_STAY_AWAY_SECONDS = 60.0


class FolderStore:
    remote = False

    def __init__(self, max_bytes: int, ttl_seconds: float) -> None:
        self._max_bytes = max_bytes
        self._ttl_seconds = ttl_seconds
        self._fallback = TemporaryStore(max_bytes, ttl_seconds)
        self._writers: dict[str, tuple[threading.Thread, int]] = {}
        """Of each file that is being written in the background: the thread, and the size."""
        self._names_by_scope: dict[str, set[str]] = {}
        self._has_written = False
        self._away_until = 0.0
        self._timer = SweepTimer(self.sweep)
        self._warnings = Warnings()

    @cached_property
    def _folder(self) -> Folder:
        import platformdirs

        cache = platformdirs.user_cache_dir("mcp-guard", appauthor=False)
        path = os.path.join(cache, f"store-v{record_file.VERSION}")
        return Folder(path, self._max_bytes, self._ttl_seconds)

    def put(self, key: str, original: Original, scope: str = "") -> bool:
        pieces, now = pack(original), time.time()
        size = record_file.file_size(sum(map(len, pieces)))
        new = RecordInfo(record_file.file_name(key), size, owner_of(scope), now, now + self._ttl_seconds)
        self._wait_for_writer(new.name)
        # The fallback is read first, so a key that it holds must be replaced there.
        if time.monotonic() < self._away_until or self._fallback.fetch(key, 0, 1):
            return self._fallback.put(key, original, scope)
        try:
            is_kept = self._keep(new, key, pieces)
        except OSError as error:
            self._note_failure(error)
            if is_kept := self._fallback.put(key, original, scope):
                self._warnings.give(
                    f"the cache folder cannot be used ({error.strerror}), so ids end with this guard"
                )
            return is_kept
        if not is_kept:
            self._warnings.no_room(size, self._max_bytes)
        elif scope:
            self._names_by_scope.setdefault(scope, set()).add(new.name)
        return is_kept

    def fetch(self, key: str, start: int, end: int) -> bytes:
        if data := self._fallback.fetch(key, start, end):
            return data
        name = record_file.file_name(key)
        self._wait_for_writer(name)
        try:
            with self._folder.open_record(name) as file:
                return _read_when_complete(file, key, start, end)
        except (FileNotFoundError, NotADirectoryError, PermissionError, record_file.Damaged):
            return b""
        except OSError as error:
            raise OSError(error.strerror) from None  # without the path

    def forget(self, scope: str) -> None:
        self._fallback.forget(scope)
        for name in self._names_by_scope.pop(scope, ()):
            self._folder.remove(name)

    def add_note(self, note: bytes) -> None:
        if time.monotonic() >= self._away_until:
            try:
                self._folder.add_note(note)
            except OSError as error:
                self._note_failure(error)

    def notes_if_changed(self, version: object) -> tuple[object, list[bytes]]:
        try:
            return self._folder.notes_if_changed(version)
        except OSError:
            return None, []

    def sweep(self) -> None:
        with suppress(OSError):
            self._folder.sweep()
            self._plan_sweep()

    def close(self) -> None:
        for name in list(self._writers):
            self._wait_for_writer(name)
        self._timer.cancel()
        self._fallback.close()

    def _keep(self, new: RecordInfo, key: str, pieces: list[bytes]) -> bool:
        """Write a record's file, making room on a full disk. False if the store's limit forbids it."""
        full: OSError | None = None
        for _ in range(_TRIES_ON_A_FULL_DISK):
            try:
                created = self._folder.create(new, sum(map(len, pieces)), disk_is_full=full is not None)
                if created is None:
                    break
                self._write(*created, new, key, pieces)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                full = error
            else:
                self._has_written = True
                self._plan_sweep()
                return True
        if full is not None:
            raise full
        return False

    def _write(self, file: FileIO, header: bytes, new: RecordInfo, key: str, pieces: list[bytes]) -> None:
        def finish() -> None:
            with file:
                record_file.finish(file, header, key, pieces)

        def finish_in_background() -> None:
            try:
                finish()
            except OSError as error:  # the disk itself is failing
                self._warnings.not_kept(f"the cache folder cannot be written ({error.strerror})")
            finally:
                self._writers.pop(new.name, None)

        backlog = sum(size for _, size in list(self._writers.values()))
        may_defer = self._has_written and new.size >= _BACKGROUND_BYTES and backlog < _MOST_UNWRITTEN_BYTES
        try:
            if may_defer and reserve_space(file, new.size):
                writer = threading.Thread(target=finish_in_background)
                self._writers[new.name] = writer, new.size
                with suppress(RuntimeError):  # the system has no thread to give
                    return writer.start()
                self._writers.pop(new.name, None)
            finish()
        except OSError:
            file.close()
            self._folder.remove(new.name)
            raise

    def _wait_for_writer(self, name: str) -> None:
        if writing := self._writers.get(name):
            with suppress(RuntimeError):  # it is only now being started
                writing[0].join()

    def _plan_sweep(self) -> None:
        if self._folder.next_sweep < float("inf"):
            self._timer.set(self._folder.next_sweep)

    def _note_failure(self, error: OSError) -> None:
        if isinstance(error, TimeoutError):  # so that a suspended guard does not slow each call
            self._away_until = time.monotonic() + _STAY_AWAY_SECONDS


def _read_when_complete(file: FileIO, key: str, start: int, end: int) -> bytes:
    """Read a range, waiting for another guard that is still writing the file."""
    while True:
        try:
            return record_file.read(file, key, start, end, time.time())
        except record_file.Incomplete:
            if abs(time.time() - os.fstat(file.fileno()).st_mtime) > STALLED_SECONDS:
                raise
        time.sleep(0.005)
        file.seek(0)
