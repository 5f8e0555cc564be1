"""What becomes of each entry and of its file, and the saving of that."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mcp_guard.clients.documents.editor import edit
from mcp_guard.clients.documents.layout import Document, Table
from mcp_guard.clients.entry import CannotRewrite, Entry
from mcp_guard.clients.file import ClientFile
from mcp_guard.errors import ConfigError


@dataclass(frozen=True)
class Decision:
    entry: Entry
    said: str
    table: Table | None = field(default=None, repr=False)
    """The entry's new value, if it changes."""
    tool: str | None = None
    """The retrieval tool that it will list."""


@dataclass(frozen=True)
class Plan:
    file: ClientFile
    decisions: list[Decision]
    edited: Document

    @property
    def changes(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.table is not None]


def make_plan(file: ClientFile, decide: Callable[[Entry], Decision]) -> Plan:
    decisions = []
    for entry in file.entries():
        try:
            decisions.append(decide(entry))
        except CannotRewrite as reason:
            decisions.append(Decision(entry, f"left as it is: {reason}"))
    tables = {decision.entry.path: decision.table for decision in decisions if decision.table is not None}
    try:
        return Plan(file, decisions, edit(file.document, tables) if tables else file.document)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file.path} cannot be edited safely, and was not changed: {error}") from None


def save(path: Path, old: str, new: str) -> None:
    """Replace a file's text in one step, so that no reader sees half of it. Raises OSError."""
    target = Path(os.path.realpath(path))
    if not target.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file")
    if not os.access(target, os.W_OK) or not target.stat().st_mode & 0o222:  # root has access to any file
        raise OSError(errno.EACCES, "it is read-only")
    descriptor, name = tempfile.mkstemp(prefix=".mcp-guard-", dir=target.parent)
    temporary = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(new.encode())
            file.flush()
            os.fsync(descriptor)
        theirs, ours = target.stat(), temporary.stat()
        if (theirs.st_uid, theirs.st_gid) != (ours.st_uid, ours.st_gid):
            shutil.chown(temporary, theirs.st_uid, theirs.st_gid)
        shutil.copymode(target, temporary)
        if target.read_bytes() != old.encode():
            raise OSError(errno.EBUSY, "another program has just changed it: quit the client, and try again")
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
