"""What becomes of each entry, and of the file."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_guard.clients.documents.editor import edit
from mcp_guard.clients.documents.layout import Document, Table
from mcp_guard.clients.entry import CannotRewrite, Entry
from mcp_guard.clients.file import ClientFile
from mcp_guard.errors import ConfigError


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    said: str
    table: Table | None = field(default=None, repr=False)
    """The entry's new value, if it changes."""
    tool: str | None = None
    """The retrieval tool that it will list."""


@dataclass(frozen=True)
class Plan:
    file: ClientFile
    outcomes: list[Outcome]
    edited: Document

    @property
    def changes(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.table is not None]


def make_plan(file: ClientFile, decide: Callable[[Entry], Outcome]) -> Plan:
    outcomes = []
    for entry in file.entries():
        try:
            outcomes.append(decide(entry))
        except CannotRewrite as reason:
            outcomes.append(Outcome(entry, f"left as it is: {reason}"))
    tables = {outcome.entry.path: outcome.table for outcome in outcomes if outcome.table is not None}
    try:
        return Plan(file, outcomes, edit(file.document, tables) if tables else file.document)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file.path} cannot be edited safely, and was not changed: {error}") from None
