"""A client's own config, as the server tables of ours."""

import json
import logging
from dataclasses import replace
from pathlib import Path

from mcp_guard.clients.documents.layout import Table
from mcp_guard.clients.entry import ALLOWED_TOOLS_KEYS, CannotRewrite, Entry, translate_variables
from mcp_guard.clients.file import ClientFile, is_json, parse, table_at
from mcp_guard.clients.guard_line import read_guard_line
from mcp_guard.clients.tool_names import RETRIEVAL_PREFIX
from mcp_guard.clients.unwrapping import unwrapped
from mcp_guard.errors import ConfigError

_DENIED_TOOLS_KEYS = ("disabled_tools", "disabledTools", "excludeTools")


def read_servers(path: Path, text: str) -> dict[str, dict[str, object]] | None:
    """None for TOML that is not Codex's. No server in the answer runs the guard on a config again."""
    file = _client_file(path, text)
    if file is None:
        return None
    # A project's servers come later than the user's, and so win, as they do in Claude Code.
    here = [entry for entry in file.entries() if not entry.project or Path(entry.project) == Path.cwd()]
    servers = {}
    for name, entry in {entry.name: entry for entry in here}.items():
        try:
            if (
                _is_on(entry, file.document.value)
                and (bare := _without_guard(entry))
                and (table := _table(bare, path))
            ):
                servers[name] = table
        except CannotRewrite as reason:
            raise ConfigError(f"{path}: server {name!r}: {reason}") from None
    return servers


def _client_file(path: Path, text: str) -> ClientFile | None:
    if is_json(path, text):
        return parse(path, text)
    if "mcp_servers" not in text:
        return None
    file = parse(path, text)
    return file if "mcp_servers" in file.document.value else None


def _is_on(entry: Entry, root: Table) -> bool:
    """Claude Code and Gemini CLI keep the switch outside the entry."""
    project, gemini = table_at(root, ("projects", str(Path.cwd()))), table_at(root, ("mcp",))
    allowed = _names(gemini, "allowed")
    return (
        entry.enabled
        and entry.name not in [*_names(project, "disabledMcpServers"), *_names(gemini, "excluded")]
        and (not allowed or entry.name in allowed)
    )


def _names(table: Table, key: str) -> list[str]:
    return [*map(str, table[key])] if isinstance(table.get(key), list) else []


def _without_guard(entry: Entry) -> Entry | None:
    while line := read_guard_line(entry.argv or []):
        if line.separable and (line.command or line.value("--url")):
            entry = replace(entry, table=unwrapped(entry, line))
        else:
            return None if line.separable or line.values("--config") else entry
    return entry


def _table(entry: Entry, path: Path) -> Table | None:
    def ours(value: object) -> str:
        if isinstance(value, dict | list) or value is None:
            raise CannotRewrite("a list, a table or null stands where text belongs")
        text = json.dumps(value) if isinstance(value, bool) else str(value)
        return translate_variables(text, entry.client.variables, path)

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
        headers = all_ours(entry.client.headers_key) | _codex_headers(entry)
        table = {"url": ours(entry.url), "headers": headers, "transport": entry.transport}
    else:
        logging.getLogger("mcp_guard").warning("%s: %r has no command or URL: left out", path, entry.name)
        return None
    table["tools"] = _tool_tables(entry)
    return {key: value for key, value in table.items() if value}


def _tool_tables(entry: Entry) -> Table:
    """A client filters tools by entry, and so cannot once they all come through the guard's."""
    hidden = {}
    for key in ALLOWED_TOOLS_KEYS:
        if isinstance(entry.table.get(key), list):
            # Gemini CLI also takes `name(arguments)`.
            hidden = {"*": True} | {name.partition("(")[0]: False for name in _names(entry.table, key)}
    hidden |= {name: True for key in _DENIED_TOOLS_KEYS for name in _names(entry.table, key)}
    return {
        name: {"hidden": value} for name, value in hidden.items() if not name.startswith(RETRIEVAL_PREFIX)
    }


def _codex_headers(entry: Entry) -> dict[str, str]:
    headers = {name: f"${{{variable}}}" for name, variable in entry.mapping("env_http_headers").items()}
    if variable := entry.launch.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return headers
