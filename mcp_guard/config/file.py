"""Find and parse the config file: our own TOML, or a client's config."""

import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from mcp_guard.clients.documents import read_text
from mcp_guard.config.table import Table, as_key, references
from mcp_guard.errors import ConfigError

_HINTS = {
    "\u00a0": "retype the no-break space on that line",
    r"=\s*[\u2018-\u201d]": "use straight quotes",
    r'"[A-Za-z]:\\[^\\]': "put a path with backslashes in single quotes",
    r"""=\s*(?!true|false|\d+\s*$)[^\s"'\[{]""": "put text, and a size with a unit, in quotes",
}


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
    if path is None:
        path = default_path()
        if not os.path.exists(path):
            return _config_file(path, {})
    path = os.path.expanduser(path)
    text = re.sub(r"\r\n?", "\n", read_text(path).removeprefix("\ufeff"))
    import tomllib  # Most runs have no file.

    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if file := _read_as_a_clients(path, text):
            return file
        raise ConfigError(f"{path} is not valid TOML: {error}{_hint(text, str(error))}") from None
    # Codex's config is TOML too.
    return ("mcp_servers" in document and _read_as_a_clients(path, text)) or _config_file(path, document)


def _hint(text: str, error: str) -> str:
    """What to write instead, for the usual slips. The line itself may hold a secret, and is not shown."""
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    return next((f": {hint}" for slip, hint in _HINTS.items() if re.search(slip, line)), "")


def _read_as_a_clients(path: str, text: str) -> ConfigFile | None:
    from pathlib import Path

    from mcp_guard.config.client_files import read_servers

    servers = read_servers(Path(path), text)
    if servers == {}:
        raise ConfigError(
            f"{path} has no server to run: add or enable one. The guard's own settings go in a TOML file"
        )
    return None if servers is None else _config_file(path, {"servers": servers})


def _config_file(path: str, document: Mapping[str, object]) -> ConfigFile:
    top = Table(document, lambda key: f"{path}: {as_key(key)}")
    server_variables = references(document.get("servers")) - references({**document, "servers": None})
    return ConfigFile(path, top, top.tables("servers"), server_variables)
