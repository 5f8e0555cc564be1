"""A client's own config, as the server tables of ours."""

import logging
from dataclasses import replace
from pathlib import Path

from mcp_guard.clients.documents.layout import Table
from mcp_guard.clients.entry import CannotRewrite, Entry, translate_variables
from mcp_guard.clients.file import ClientFile, is_json, parse
from mcp_guard.clients.guard_line import read_guard_line
from mcp_guard.clients.rules import entries_in_force, hidden_tools
from mcp_guard.clients.sign_in import oauth_table
from mcp_guard.clients.tool_names import RETRIEVAL_PREFIX
from mcp_guard.clients.unwrapping import unwrapped
from mcp_guard.errors import ConfigError


def read_servers(path: Path, text: str) -> dict[str, dict[str, object]] | None:
    """The servers that the client would start from a file. None for TOML that is not Codex's.

    No server in the answer runs the guard on a config again.
    """
    file = _client_file(path, text)
    if file is None:
        return None
    servers = {}
    for entry in entries_in_force(file):
        try:
            if (bare := _without_guard(entry)) and (table := _table(bare, path)):
                servers[entry.name] = table
        except CannotRewrite as reason:
            raise ConfigError(f"{path}: server {entry.name!r}: {reason}") from None
    return servers


def _client_file(path: Path, text: str) -> ClientFile | None:
    if is_json(path, text):
        return parse(path, text)
    if "mcp_servers" not in text:
        return None
    file = parse(path, text)
    return file if "mcp_servers" in file.document.value else None


def _without_guard(entry: Entry) -> Entry | None:
    while line := read_guard_line(entry.argv or []):
        if line.separable and (line.command or line.value("--url")):
            entry = replace(entry, table=unwrapped(entry, line, strict=False))
        else:
            return None if line.separable or line.values("--config") else entry
    return entry


def _table(entry: Entry, path: Path) -> Table | None:
    def ours(value: object) -> str:
        return translate_variables(value, entry.client.variables, path)

    def all_ours(key: str) -> dict[str, str]:
        return {name: ours(value) for name, value in entry.mapping(key).items() if value is not None}

    table: Table
    if argv := entry.argv:
        if entry.launch.get("envFile"):
            raise CannotRewrite("only the client reads `envFile`; name the variables in `env` in its place")
        table = {
            "command": ours(argv[0]),
            "args": [ours(word) for word in argv[1:]],
            "env": all_ours(entry.client.env_key),
            "cwd": ours(entry.launch.get("cwd") or ""),
        }
    elif entry.url:
        headers = all_ours(entry.client.headers_key) | entry.variable_headers
        table = {"url": ours(entry.url), "headers": headers, "transport": entry.transport}
        table["oauth"] = {key: ours(value) for key, value in oauth_table(entry, path).items()}
    else:
        logging.getLogger("mcp_guard").warning("%s: %r has no command or URL: left out", path, entry.name)
        return None
    # A client filters tools by entry, and so cannot once they all come through the guard's.
    hidden = hidden_tools(entry)
    table["tools"] = {
        name: {"hidden": hidden[name]} for name in hidden if not name.startswith(RETRIEVAL_PREFIX)
    }
    return {key: value for key, value in table.items() if value}
