"""Where settings come from: flags, variables and the config file, each as a table of what the user wrote.

A table knows its place, so that any error can name it. Text in it may refer to a variable as `${VAR}`.
"""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mcp_guard.errors import ConfigError

PREFIX = "MCP_GUARD_"

# `$${`, which is a literal `${`; `${VAR}` and `${VAR:-default}`; and a client's own, such as `${input:id}`.
_REFERENCE = r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?:(?::-(?P<default>[^{}]*))|(?P<foreign>:[\w.-]+))?\}"


class UnsetVariable(ConfigError):
    """A text refers to a variable that is not set here."""


class Table(NamedTuple):
    values: Mapping[str, object]
    place: Callable[[str], str]
    """Names a key as the user knows it: `--keep`, `MCP_GUARD_KEEP` or `guard.toml: servers.git.keep`."""

    def __repr__(self) -> str:
        return f"Table({list(self.values)})"

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.place(key)} {problem}")

    def table(self, key: str) -> "Table":
        """The table under `key`, which is empty if there is none."""
        values = self.values.get(key, {})
        if not isinstance(values, Mapping):
            raise self.error(key, "should be a table of keys and values")
        return Table(values, lambda inner: f"{self.place(key)}.{_as_key(inner)}")

    def tables(self, key: str) -> "dict[str, Table]":
        """The tables under `key`, by name."""
        outer = self.table(key)
        return {name: outer.table(name) for name in outer.values}

    def text(self, key: str) -> str | None:
        """The text under `key` with its variables filled in, or None if the key is absent."""
        return as_text(self.values[key], self.place(key)) if key in self.values else None

    def texts(self) -> dict[str, str]:
        return {key: as_text(value, self.place(key)) for key, value in self.values.items()}

    def refuse(self, keys: Sequence[str], reason: str) -> None:
        """Raise an error for the first of `keys` that is present."""
        for key in keys:
            if key in self.values:
                raise self.error(key, reason)


class ConfigFile(NamedTuple):
    path: str
    top: Table
    servers: Mapping[str, Table]
    server_variables: set[str]
    """Those that only server tables refer to."""


def default_path() -> str:
    # Not through platformdirs, whose import would hold up the start of every child.
    if sys.platform == "win32":
        usual = os.environ.get("APPDATA", "~/AppData/Roaming")
    elif sys.platform == "darwin":
        usual = "~/Library/Application Support"
    else:
        usual = "~/.config"
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser(usual)
    return os.path.join(folder, "mcp-guard", "config.toml")


def read_file(path: str | None) -> ConfigFile:
    """The file at `path`, or else the user's default file, which need not exist."""
    is_given = path is not None
    path = default_path() if path is None else os.path.expanduser(path)
    values = _values_in(path) if is_given or os.path.exists(path) else {}
    top = Table(values, lambda key: f"{path}: {_as_key(key)}")
    server_variables = references(values.get("servers")) - references({**values, "servers": None})
    return ConfigFile(path, top, top.tables("servers"), server_variables)


def _values_in(path: str) -> Mapping[str, object]:
    """What our own TOML holds, or else the servers of a client's config. Most runs load no parser."""
    from mcp_guard.clients.document import TomlDocument, read_document

    document = read_document(path)
    if isinstance(document, TomlDocument) and "mcp_servers" not in document.value:  # Codex's is TOML too
        return document.value

    from pathlib import Path

    from mcp_guard.clients.entries import read_client_file
    from mcp_guard.clients.servers import server_tables

    if servers := server_tables(read_client_file(Path(path), document=document)):
        return {"servers": servers}
    raise ConfigError(
        f"{path} has no server to run: add or enable one. The guard's own settings go in a TOML file"
    )


def variable_name(key: str) -> str:
    return PREFIX + key.upper()


def _as_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'


def as_text(value: object, place: str) -> str:
    if isinstance(value, int):  # `PORT = 8080` and `DEBUG = true` are plain enough.
        return str(value).lower()
    if not isinstance(value, str):
        raise ConfigError(f"{place} should be a string, in quotes")
    if "\0" in value:
        raise ConfigError(f"{place} should not hold a NUL character")
    return expand(value, place)


def expand(text: str, place: str) -> str:
    """Fill in the variables that `text` refers to."""

    def value_of(reference: re.Match[str]) -> str:
        name, default = reference["name"], reference["default"]
        if name is None:
            return "${"
        if reference["foreign"]:
            raise ConfigError(f"{place} holds {reference[0]}, which only a client can fill in: use ${{VAR}}")
        value = os.environ.get(name)
        if default is not None:
            return value or default
        if value is None:
            raise UnsetVariable(f"{place} needs the variable {name}: set it, or write ${{{name}:-default}}")
        return value

    return re.sub(_REFERENCE, value_of, text)


def references(value: object) -> set[str]:
    """The variables that a value refers to, at any depth."""
    names, pending = set(), [value]
    while pending:
        match pending.pop():
            case str(text):
                names |= {found["name"] for found in re.finditer(_REFERENCE, text) if found["name"]}
            case dict(table):
                pending += table.values()
            case list(items):
                pending += items
    return set(map(canonical, names))


def canonical(variable: str) -> str:
    """A variable's name as `os.environ` spells it."""
    return variable.upper() if sys.platform == "win32" else variable
