"""One server in a client's config, seen the same way whatever the client."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_guard.clients.documents.layout import KeyPath, Table
from mcp_guard.clients.table import Client, Variables

_TRANSPORTS = {"http": "http", "streamable-http": "http", "streamableHttp": "http", "sse": "sse"}


class CannotRewrite(Exception):
    """An entry has to stay as it is, for this reason."""


@dataclass(frozen=True)
class Entry:
    client: Client
    path: KeyPath
    table: Table = field(repr=False)

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def project(self) -> str | None:
        return self.path[1] if self.path[0] == "projects" else None

    @property
    def enabled(self) -> bool:
        """False too where the switch was typed as text or a number."""
        enabled, disabled = (str(self.table.get(key)).strip().lower() for key in ("enabled", "disabled"))
        return enabled not in ("false", "0") and disabled not in ("true", "1")

    @property
    def launch(self) -> Table:
        """The keys that say how to reach the server. Cline and older Zed keep them one level down."""
        return self.table[self._nest] if self._nest else self.table

    def with_launch(self, launch: Table) -> Table:
        return {**self.table, self._nest: launch} if self._nest else launch

    @property
    def argv(self) -> list[Any] | None:
        """None if it starts no program."""
        command, args = self.launch.get(self._command_key), self.launch.get("args", [])
        if command is None:
            return None
        if not isinstance(args, list):
            raise CannotRewrite("its `args` is not a list")
        argv = command if isinstance(command, list) else [command, *args]
        if not argv or not argv[0] or not isinstance(argv[0], str):
            raise CannotRewrite("its `command` names no program")
        return argv

    def with_argv(self, argv: list[Any]) -> Table:
        launch: Table = {}
        for key, value in self.launch.items():
            if key != self._command_key:
                launch.setdefault(key, value)
            elif isinstance(value, list):
                launch[key] = argv
            else:
                launch |= {key: argv[0], "args": argv[1:]}
        return self.with_launch(launch)

    @property
    def url(self) -> str | None:
        url = self.launch.get("httpUrl") or self.launch.get("url")
        return url if isinstance(url, str) else None

    @property
    def transport(self) -> str | None:
        """None where the client would find out by trying."""
        if "httpUrl" in self.launch or self.client.name == "codex":
            return "http"
        kind = self.launch.get("type") or self.launch.get("transportType") or self.launch.get("transport")
        if kind in (None, "remote"):
            return None
        if not isinstance(kind, str) or kind not in _TRANSPORTS:
            raise CannotRewrite(f"the guard has no transport of the type {kind!r}")
        return _TRANSPORTS[kind]

    @property
    def variable_headers(self) -> dict[str, str]:
        """The headers that Codex takes from variables, spelled as the guard's config would."""
        headers = {name: f"${{{variable}}}" for name, variable in self.mapping("env_http_headers").items()}
        if variable := self.launch.get("bearer_token_env_var"):
            headers["Authorization"] = f"Bearer ${{{variable}}}"
        return headers

    def mapping(self, key: str) -> Table:
        value = self.launch.get(key) or {}
        if not isinstance(value, dict):
            raise CannotRewrite(f"its `{key}` does not hold values by name")
        return value

    @property
    def _nest(self) -> str | None:
        return next((key for key in ("transport", "command") if isinstance(self.table.get(key), dict)), None)

    @property
    def _command_key(self) -> str:
        return "path" if self._nest == "command" else "command"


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


def translate_variables(value: object, variables: Variables, config: Path) -> str:
    """A value as text, with the client's variables spelled as the guard does: `${VAR}`, `${VAR:-default}`.

    `config` is the file that the value came from, which tells where the workspace is.
    """
    if isinstance(value, dict | list) or value is None:
        raise CannotRewrite("a list, a table or null stands where text belongs")
    text = str(value).lower() if isinstance(value, bool) else str(value)

    def replace(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return "$${"
        name = match[match.lastgroup]
        if (known := _editor_values(config).get(name)) is not None:
            return known.replace("${", "$${")
        if (reference := _ENVIRONMENT.fullmatch(name)) and not _EDITOR_ONLY.fullmatch(name):
            return f"${{{reference[1]}}}"
        raise CannotRewrite(
            f"only the client can expand {match[0]}; use an environment variable in its place"
        )

    return _REFERENCES[variables].sub(replace, text)


def _editor_values(config: Path) -> dict[str, str]:
    values = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    folder = config.absolute().parent
    if folder.name in (".vscode", ".cursor") and folder.parent != Path.home():
        values |= {"workspaceFolder": str(folder.parent), "workspaceFolderBasename": folder.parent.name}
    return values
