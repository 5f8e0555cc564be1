"""Find and parse the config file: our own TOML, or a client's config."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from mcp_guard.config.errors import ConfigError
from mcp_guard.config.table import Table, as_key


class ConfigFile(NamedTuple):
    path: str
    top: Table
    servers: Mapping[str, Table]
    of_a_client: bool


def default_path() -> str:
    # The folder that platformdirs gives, without its import before the child can start.
    if sys.platform == "win32":
        usual = "~/AppData/Local"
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
    try:
        document = _parse_toml(path)
    except (ValueError, RecursionError) as error:
        if file := _read_as_a_clients(path):
            return file
        if path.lower().endswith((".json", ".jsonc")):
            raise ConfigError(f"{path} has no list of servers, such as mcpServers") from None
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    # Codex's config is TOML too.
    return ("mcp_servers" in document and _read_as_a_clients(path)) or _config_file(path, document)


def _parse_toml(path: str) -> dict[str, object]:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise ConfigError(f"cannot read the config file {path!r}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def _read_as_a_clients(path: str) -> ConfigFile | None:
    from pathlib import Path

    from mcp_guard.config.client_files import read_servers

    servers = read_servers(Path(path))
    return None if servers is None else _config_file(path, {"servers": servers}, of_a_client=True)


def _config_file(path: str, document: Mapping[str, object], *, of_a_client: bool = False) -> ConfigFile:
    top = Table(document, lambda key: f"{path}: {as_key(key)}")
    return ConfigFile(path, top, top.tables("servers"), of_a_client)
