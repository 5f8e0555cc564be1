"""A client's config file: whose it is, and the server entries in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePath

from mcp_guard.clients.documents import read_text
from mcp_guard.clients.documents.formats import JsonDocument, TomlDocument
from mcp_guard.clients.documents.layout import Document, KeyPath, Table
from mcp_guard.clients.entry import Entry
from mcp_guard.clients.table import ANY_CLIENT, CLIENTS, Client
from mcp_guard.errors import ConfigError


@dataclass(frozen=True)
class ClientFile:
    path: Path
    document: Document
    client: Client

    def entries(self) -> Iterator[Entry]:
        """With those of each project, in Claude Code's own file."""
        root = self.document.value
        projects = [("projects", folder) for folder in table_at(root, ("projects",))]
        for scope, section in product([(), *projects], self.client.sections):
            place = (*scope, *section)
            for name, table in table_at(root, place).items():
                if isinstance(table, dict) and _is_server((*section, name), table):
                    yield Entry(self.client, (*place, name), table)


def _is_server(path: KeyPath, table: Table) -> bool:
    """opencode 2 keeps two tables of its own where opencode 1 has only servers."""
    return path not in (("mcp", "servers"), ("mcp", "timeout")) or isinstance(table.get("type"), str)


def is_json(path: Path, text: str) -> bool:
    suffix, opening = path.suffix.lower(), text.lstrip("\ufeff \t\r\n")[:1]
    return suffix in (".json", ".jsonc") or (suffix != ".toml" and opening in ("{", "/"))


def read_client_file(path: Path, hint: Client | None = None) -> ClientFile:
    return parse(path, read_text(path), hint)


def read_document(path: Path, text: str | None = None) -> Document:
    """Parse a file as JSON or TOML, whichever it is."""
    text = read_text(path) if text is None else text
    kind, label = (JsonDocument, "JSON") if is_json(path, text) else (TomlDocument, "TOML")
    try:
        return kind(text)
    except ValueError as error:
        raise ConfigError(f"{path} is not valid {label}: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None


def parse(path: Path, text: str, hint: Client | None = None) -> ClientFile:
    """Tell whose config a text is. `hint` is the client that the user named."""
    document = read_document(path, text)
    client = CLIENTS["codex"] if isinstance(document, TomlDocument) else _whose(path, document.value, hint)
    key = client.sections[0][0]
    if not isinstance(document.value.get(key), dict | None):
        raise ConfigError(f"{path}: `{key}` must hold the servers by name")
    return ClientFile(path, document, client)


def table_at(table: Table, path: KeyPath) -> Table:
    """Empty if there is none."""
    for key in path:
        inner = table.get(key)
        table = inner if isinstance(inner, dict) else {}
    return table


def _whose(path: Path, root: Table, hint: Client | None) -> Client:
    """By the user's word, else by the file's place, else by its keys."""

    def has_servers(client: Client) -> bool:
        return any(table_at(root, section) for section in client.sections)

    if hint and has_servers(hint):
        return hint
    place = PurePath(path.absolute().as_posix().lower())
    for client in CLIENTS.values():
        if any(map(place.match, (*client.project_files, *client.telling_names))):
            return client
    if "opencode" in str(root.get("$schema")):
        return CLIENTS["opencode"]
    by_key = (ANY_CLIENT, CLIENTS["zed"], CLIENTS["vscode"], CLIENTS["opencode"])
    return next(filter(has_servers, by_key), hint or ANY_CLIENT)
