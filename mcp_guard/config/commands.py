"""The command of a server, from the command line or from its table. Nothing here needs pydantic."""

import os
from collections.abc import Sequence

from mcp_guard.clients.tool_names import default_name
from mcp_guard.config.file import ConfigFile
from mcp_guard.config.table import Table
from mcp_guard.config.targets import Command
from mcp_guard.config.variables import PREFIX, child_environment, expand, references
from mcp_guard.errors import ConfigError

COMMAND_KEYS = ("command", "args", "env", "cwd")
REMOTE_KEYS = ("url", "headers", "transport")


def guard_name(flag: str | None, file: ConfigFile, upstream: Sequence[str]) -> str:
    """The `name` setting. It picks the server table, so it is settled before the others."""
    name = flag or os.environ.get(f"{PREFIX}NAME") or optional_text(file.top, "name")
    return name or default_name(upstream)


def given_command(argv: Sequence[str], file: ConfigFile, name: str) -> Command:
    """The command that stands after `--`."""
    if not argv or not argv[0]:
        raise ConfigError("the server's command is missing after `--`")
    return _command(argv, additions(file, name), file, name)


def listed_command(file: ConfigFile, name: str) -> Command:
    """The command of the table `[servers.NAME]`."""
    table = file.servers[name]
    program = optional_text(table, "command")
    if not program:
        raise table.error("command", "is empty: name the program to start")
    arguments = table.values.get("args", [])
    if not isinstance(arguments, list):
        raise table.error("args", 'should be a list, such as ["-y", "server"]')
    words = [_text(word, f"{table.place('args')}[{index}]") for index, word in enumerate(arguments)]
    return _command([program, *words], table, file, name)


def additions(file: ConfigFile, name: str) -> Table:
    """What a table adds to an upstream from the command line: nothing, if it has an upstream of its own."""
    table = file.top.table("servers").table(name)
    return table._replace(values={}) if table.values.keys() & {"command", "url"} else table


def optional_text(table: Table, key: str) -> str | None:
    return _text(table.values[key], table.place(key)) if key in table.values else None


def texts(table: Table) -> dict[str, str]:
    return {key: _text(value, table.place(key)) for key, value in table.values.items()}


def refuse_keys(table: Table, keys: Sequence[str], reason: str) -> None:
    for key in keys:
        if key in table.values:
            raise table.error(key, reason)


def _command(argv: Sequence[str], table: Table, file: ConfigFile, name: str) -> Command:
    refuse_keys(table, REMOTE_KEYS, "is for a server with a URL, and this one has a command")
    added = texts(table.table("env"))
    if any(not variable or "=" in variable or "\0" in variable for variable in added):
        raise table.error("env", 'has a key that cannot name a variable: write { NAME = "value" }')
    own_variables = references(file.servers[name].values) if name in file.servers else set()
    folder = optional_text(table, "cwd")
    return Command(
        (os.path.expanduser(argv[0]), *argv[1:]),
        child_environment(file.server_variables - own_variables, added),
        os.path.expanduser(folder) if folder else None,
    )


def _text(value: object, place: str) -> str:
    if isinstance(value, int):  # `PORT = 8080` and `DEBUG = true` are plain enough.
        return str(value).lower()
    if not isinstance(value, str):
        raise ConfigError(f"{place} should be a string, in quotes")
    if "\0" in value:
        raise ConfigError(f"{place} should not hold a NUL character")
    return expand(value, place)
