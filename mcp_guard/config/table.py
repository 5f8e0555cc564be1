"""Keys and values that know where the user wrote them, so that any error can say."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from mcp_guard.errors import ConfigError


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
        return Table(values, lambda inner: f"{self.place(key)}.{as_key(inner)}")

    def tables(self, key: str) -> "dict[str, Table]":
        """The tables under `key`, by name."""
        outer = self.table(key)
        return {name: outer.table(name) for name in outer.values}


def as_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'
