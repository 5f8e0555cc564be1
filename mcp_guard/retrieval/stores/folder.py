"""A folder that several processes fill at once, within one limit, and any of which may be killed.

The files are the truth. The file `tally` only saves looking at them all: it holds a size that is
never less than theirs, and the time of the next sweep. It is also the lock, which the system
releases when its holder dies. A file is counted before it is made, and made under the lock.
"""

import errno
import math
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO

from mcp_guard.retrieval.stores import record_file
from mcp_guard.retrieval.stores.room import SLACK, RecordInfo, choose_evicted
from mcp_guard.system import files

LOCK_SECONDS = 2.0
"""How long to wait for the lock. It is held for a moment, unless its holder has been suspended."""

_TALLY = struct.Struct("<qd")
_TALLY_BYTES = _TALLY.size + 4  # with its checksum
_TALLY_NAME, _NOTES_NAME = "tally", "notes"
_MOST_NOTES_BYTES = 1 << 20
_PAUSE_SECONDS = 0.001


class Folder:
    """The files of a store. Any method may raise OSError."""

    def __init__(self, path: str, max_bytes: int, ttl_seconds: float) -> None:
        self.path = path
        self._max_bytes = max_bytes
        self._ttl_seconds = ttl_seconds
        self._most_notes_bytes = min(_MOST_NOTES_BYTES, max_bytes // 8)
        self.next_sweep = math.inf
        """As the tally had it when it was last held."""
        self._used = 0

    def create(self, new: RecordInfo) -> tuple[FileIO, bytes]:
        """Make room for a record, and give its open file and header. Raises NoRoom."""
        with self._locked() as tally:
            self._remove_earlier(new.name)
            self._count(tally, new._replace(size=record_file.file_size(new.size)))
            file = self.open(new.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
            try:
                return file, record_file.begin(file, new)
            except OSError:
                file.close()
                self.remove(new.name)
                raise

    def free_disk_space(self, new: RecordInfo) -> None:
        """Make room for a record on a disk that is full. Raises NoRoom."""
        import shutil

        with self._locked():
            entries, size = self._recount(), record_file.file_size(new.size)
            free = shutil.disk_usage(self.path).free
            usable = free if free < size else 0  # or a quota is what is full
            self._evict(entries, new._replace(size=size), self._used + usable)

    def open(self, name: str, flags: int = os.O_RDONLY) -> FileIO:
        fd = os.open(os.path.join(self.path, name), flags | getattr(os, "O_BINARY", 0), 0o600)
        return FileIO(fd, "r+" if flags & os.O_RDWR else "w" if flags & os.O_WRONLY else "r")

    def open_record(self, name: str) -> FileIO:
        """Open a record's file for reading. One that is being replaced is missing only under the lock."""
        try:
            return self.open(name)
        except (FileNotFoundError, PermissionError):  # Windows gives the second while it deletes a file
            if not os.path.isdir(self.path):
                raise
        with self._locked():
            return self.open(name)

    def remove(self, name: str) -> bool:
        """Delete a file, and say if it is gone. Windows keeps one that is open."""
        try:
            os.unlink(os.path.join(self.path, name))
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True

    def sweep(self) -> None:
        if os.path.isdir(self.path):
            with self._locked() as tally:
                if self.next_sweep <= time.time():
                    self._recount()
                    self._save(tally)

    def add_note(self, note: bytes) -> None:
        now = time.time()
        expires = math.ceil(now + self._ttl_seconds)
        # The line opens with its line end, so that one which was cut short spoils no other.
        line = b"\n%d %b" % (expires, note)
        with self._locked() as tally:
            self._count(tally, RecordInfo("", len(line), b"", now, expires))
            with self.open(_NOTES_NAME, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as file:
                file.write(line)
                size = file.tell()
            if size > self._most_notes_bytes:
                self._prune_notes()

    def notes_since(self, start: int = 0, known: bytes = b"") -> tuple[tuple[int, bytes], list[bytes]]:
        """Where the last line starts and what it holds, and the notes after the line that is known."""
        with self.open(_NOTES_NAME) as file:
            file.seek(start)
            text = file.readall()
        if not text.startswith(known):  # the file has been pruned
            return self.notes_since()
        last = max(0, text.rfind(b"\n"))
        lines = (line for line in text.split(b"\n") if line and line != known[1:])
        return (start + last, text[last:]), [line.partition(b" ")[2] for line in lines]

    def _remove_earlier(self, name: str) -> None:
        """Delete the record that a new one replaces, waiting a moment for its reader on Windows."""
        deadline = time.monotonic() + LOCK_SECONDS / 8
        while not self.remove(name) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)

    def _count(self, tally: FileIO, new: RecordInfo) -> None:
        """Make room for what is about to be written, and add it to the tally."""
        limit = self._max_bytes - _TALLY_BYTES
        if self._used + new.size > limit or self.next_sweep <= new.stored:
            self._evict(self._recount(), new, limit)
        self._used += new.size
        self.next_sweep = min(self.next_sweep, new.expires)
        self._save(tally)

    def _evict(self, entries: set[RecordInfo], new: RecordInfo, limit: int) -> None:
        while self._used + new.size > limit:
            fixed = self._used - sum(entry.size for entry in entries)
            evicted = choose_evicted(entries, new, limit - fixed)
            self._used -= sum(entry.size for entry in evicted if self.remove(entry.name))
            entries -= set(evicted)

    def _recount(self) -> set[RecordInfo]:
        """Delete what has expired or is no record, count the rest, and give the records."""
        now, entries = time.time(), set()
        used, first_expiry = self._prune_notes()
        for name in set(os.listdir(self.path)) - {_TALLY_NAME, _NOTES_NAME}:
            try:
                with self.open(name) as file:
                    entry = record_file.describe(file, name)
            except (FileNotFoundError, IsADirectoryError, PermissionError):
                continue
            if entry is None:
                self.remove(name)
            elif entry.expires > now or not self.remove(name):
                entries.add(entry)
                used, first_expiry = used + entry.size, min(first_expiry, entry.expires)
        self._used, self.next_sweep = used, max(first_expiry, now + self._ttl_seconds / SLACK)
        return entries

    def _prune_notes(self) -> tuple[int, float]:
        """Drop the notes that have expired or are too many. Gives their size, and the first expiry."""
        try:
            file = self.open(_NOTES_NAME, os.O_RDWR)
        except FileNotFoundError:
            return 0, math.inf
        with file:
            notes, now, kept, first_expiry = file.readall(), time.time(), [], math.inf
            newest = notes if len(notes) <= self._most_notes_bytes else notes[-self._most_notes_bytes // 2 :]
            for line in newest.split(b"\n")[1:]:
                if (expires := line[:10]).isdigit() and int(expires) > now:
                    kept.append(b"\n" + line)
                    first_expiry = min(first_expiry, int(expires))
            size = sum(map(len, kept))
            if size < len(notes):  # in place, as Windows cannot replace a file that is being read
                file.seek(0)
                file.write(b"".join(kept))
                file.truncate()
        if not size:
            self.remove(_NOTES_NAME)
        return size, first_expiry

    @contextmanager
    def _locked(self) -> Iterator[FileIO]:
        """Hold the tally. It is opened each time, so that threads wait too and the folder may be deleted."""
        files.make_private_folder(self.path)
        with self.open(_TALLY_NAME, os.O_RDWR | os.O_CREAT) as tally:
            deadline = time.monotonic() + LOCK_SECONDS
            while not files.try_lock(tally, hold=True):
                if time.monotonic() > deadline:
                    raise OSError(errno.ETIMEDOUT, "another guard holds its lock")
                time.sleep(_PAUSE_SECONDS)
            try:
                saved = tally.read(_TALLY_BYTES)
                is_sound = saved == record_file.with_checksum(saved[: _TALLY.size].ljust(_TALLY.size))
                self._used, self.next_sweep = _TALLY.unpack_from(saved) if is_sound else (0, 0.0)
                yield tally
            finally:
                tally.seek(0)
                files.try_lock(tally, hold=False)

    def _save(self, tally: FileIO) -> None:
        tally.seek(0)
        tally.write(record_file.with_checksum(_TALLY.pack(self._used, self.next_sweep)))
