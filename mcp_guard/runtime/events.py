"""The events file: JSON Lines, one record a call.

A record is one write to a file opened for appending, so several guards can share a file. A full
disk can still tear a line. Every record opens with RECORD_START, which no JSON string can hold,
so a reader finds a record even where it follows a torn one on the same line.
"""

import errno
import logging
import os
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

from mcp_guard.guard.actions import CallRecord
from mcp_guard.wire import codec

FORMAT_VERSION = 1
RECORD_START = b'{"version":'

_LONGEST_TOOL_NAME = 256  # the client picks the name, and could fill the disk with it

logger = logging.getLogger("mcp_guard")


class EventFile:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._file: FileIO | None = None
        self._warned = False

    def append(self, record: CallRecord) -> None:
        """Write a record. One that cannot be written is lost, and the next one tries again."""
        try:
            self._write(_line(record))
        except (OSError, ValueError) as error:
            self.close()
            if not self._warned:
                self._warned = True
                cause = getattr(error, "strerror", None) or error
                logger.warning("cannot write the events file %s: %s", self._path, cause)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                file.close()

    def _write(self, line: bytes) -> None:
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(self._path, "a")
            if _ends_torn(self._path):
                line = b"\n" + line
        if self._file.write(line) != len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _line(record: CallRecord) -> bytes:
    fields = codec.dumps(
        replace(record, tool=record.tool[:_LONGEST_TOOL_NAME], seconds=round(record.seconds, 6))
    )
    return b'%b%d,"time":%b,%b\n' % (RECORD_START, FORMAT_VERSION, codec.dumps(datetime.now(UTC)), fields[1:])


def _ends_torn(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size == 0:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
