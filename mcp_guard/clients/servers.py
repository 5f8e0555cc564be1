"""The servers that a client would start, each as a server table of the guard's own config."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

from mcp_guard.clients.document import Table
from mcp_guard.clients.entries import CannotRewrite, ClientFile, Entry, read_client_file
from mcp_guard.clients.registry import Client, config_files
from mcp_guard.clients.rules import entries_in_force, hidden_tools
from mcp_guard.clients.sign_in import oauth_settings
from mcp_guard.clients.tool_names import RETRIEVAL_PREFIX
from mcp_guard.clients.wrapping import unwrapped
from mcp_guard.errors import ConfigError

_BRACED = r"\$\{(?P<braced>[^{}]*)\}"
# A bare `${` comes last in each: the client takes it as it is, so the guard must too.
_REFERENCES = {
    "none": re.compile(r"\$\{"),
    "braces": re.compile(rf"{_BRACED}|\$\{{"),
    "shell": re.compile(rf"{_BRACED}|\$(?P<bare>[A-Za-z_]\w*)|\$\{{", re.ASCII),
    "opencode": re.compile(r"\{(?P<braced>(?:env|file):[^{}]*)\}|\$\{(?!env:|file:)"),
}
_ENVIRONMENT = re.compile(r"(?:env:\s*)?([A-Za-z_]\w*(?::-.*)?)\s*", re.ASCII | re.DOTALL)
_EDITOR_ONLY = re.compile(r"(?:workspace|file|relativeFile)(?:[A-Z][a-z]\w*)?|cwd|execPath|selectedText")

_log = logging.getLogger("mcp_guard")


def entries_of(client: Client) -> list[Entry]:
    """Each server that the client would start in the current folder, from any of its files."""
    paths = config_files(client)
    found = [entry for path in paths for entry in entries_in_force(read_client_file(path, client))]
    # Of several with one name the first counts, but in Claude Code a project's private one beats them all.
    winners: dict[str, Entry] = {}
    for entry in sorted(found, key=lambda entry: entry.project is None):
        if entry.url or {"command", "path"} & entry.launch.keys():  # others only adjust another file's entry
            winners.setdefault(entry.name, entry)
    if not winners:
        raise ConfigError(f"{client.title} has no enabled server in {', '.join(map(str, paths))}")
    return list(winners.values())


def server_tables(file: ClientFile) -> dict[str, Table]:
    """The servers that the client would start from a file, each without a guard that it has already."""
    servers = {}
    for entry in entries_in_force(file):
        try:
            if (bare := _without_guard(entry)) and (table := _server_table(bare)):
                servers[entry.name] = table
        except CannotRewrite as reason:
            raise ConfigError(f"{file.path}: server {entry.name!r}: {reason}") from None
    return servers


def guard_table(entry: Entry) -> Table:
    """How the client starts an entry's guard: its `env` and `cwd`, and as `args` what follows `run`."""
    line = entry.guard_line
    if line is None:
        raise CannotRewrite("it is not guarded")
    if not line.separable:
        raise CannotRewrite(f"its guard runs inside `{line.launcher[0]}`")
    return _command_table(entry, replace(line, launcher=[]).argv)


def _without_guard(entry: Entry) -> Entry | None:
    """The server behind an entry's guards. None for a guard on a config, which may be this very file."""
    while line := entry.guard_line:
        if line.serves_a_file:
            return None
        if not line.separable:
            break
        entry = unwrapped(entry, line, strict=False)
    return entry


def _server_table(entry: Entry) -> Table | None:
    if argv := entry.argv:
        table = _command_table(entry, argv)
    elif entry.url:
        table = _url_table(entry)
    else:
        _log.warning("%s: %r has no command or URL: left out", entry.file.path, entry.name)
        return None
    # A client filters tools by entry, and so cannot once they all come through the guard's.
    hidden = hidden_tools(entry)
    table["tools"] = {
        name: {"hidden": hidden[name]} for name in hidden if not name.startswith(RETRIEVAL_PREFIX)
    }
    return {key: value for key, value in table.items() if value}


def _command_table(entry: Entry, argv: list[object]) -> Table:
    if entry.launch.get("envFile"):
        raise CannotRewrite("only the client reads `envFile`; name the variables in `env` in its place")
    return {
        "command": _translated(entry, argv[0]),
        "args": [_translated(entry, word) for word in argv[1:]],
        "env": _all_translated(entry, entry.mapping(entry.client.env_key)),
        "cwd": _translated(entry, entry.launch.get("cwd") or ""),
    }


def _url_table(entry: Entry) -> Table:
    headers = _all_translated(entry, entry.mapping(entry.client.headers_key))
    # Codex has keys of its own for the headers that come from variables.
    headers |= {name: f"${{{variable}}}" for name, variable in entry.mapping("env_http_headers").items()}
    if variable := entry.launch.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    oauth, foreign = oauth_settings(entry)
    if foreign:
        text = "%s: server %r: the guard cannot use %s, and goes on without"
        _log.warning(text, entry.file.path, entry.name, ", ".join(map(repr, foreign)))
    return {
        "url": _translated(entry, entry.url),
        "headers": headers,
        "transport": entry.transport,
        "oauth": _all_translated(entry, oauth),
    }


def _all_translated(entry: Entry, values: Table) -> dict[str, str]:
    return {name: _translated(entry, value) for name, value in values.items() if value is not None}


def _translated(entry: Entry, value: object) -> str:
    """A value as text, with the client's variables spelled as the guard does: `${VAR}`, `${VAR:-default}`."""
    if isinstance(value, dict | list) or value is None:
        raise CannotRewrite("a list, a table or null stands where text belongs")
    text = str(value).lower() if isinstance(value, bool) else str(value)

    def ours(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return "$${"
        name = match[match.lastgroup]
        if (known := _editor_values(entry.file.path).get(name)) is not None:
            return known.replace("${", "$${")
        if (reference := _ENVIRONMENT.fullmatch(name)) and not _EDITOR_ONLY.fullmatch(name):
            return f"${{{reference[1]}}}"
        raise CannotRewrite(
            f"only the client can expand {match[0]}; use an environment variable in its place"
        )

    return _REFERENCES[entry.client.variables].sub(ours, text)


def _editor_values(config: Path) -> dict[str, str]:
    """The variables that an editor fills in itself. A config's place tells where the workspace is."""
    values = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    folder = config.absolute().parent
    if folder.name in (".vscode", ".cursor") and folder.parent != Path.home():
        values |= {"workspaceFolder": str(folder.parent), "workspaceFolderBasename": folder.parent.name}
    return values
