"""Check each source of settings on its own. What comes out is a layer: a table of valid values."""

import os
import reprlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pydantic import ValidationError

from mcp_guard.config.commands import COMMAND_KEYS, REMOTE_KEYS
from mcp_guard.config.settings import FIELD_NAMES, FIELDS, GENERAL_KEYS, TOOL_KEYS, Settings
from mcp_guard.config.table import Table
from mcp_guard.config.variables import PREFIX, expand
from mcp_guard.errors import ConfigError, nearest

_UPSTREAM_KEYS = (*COMMAND_KEYS, *REMOTE_KEYS)
_TOP_KEYS = (*GENERAL_KEYS, "tools", "servers")
_SERVER_TABLE_KEYS = (*(key for key in GENERAL_KEYS if key != "name"), *_UPSTREAM_KEYS, "tools")

_HOMES = {
    **dict.fromkeys(FIELDS, "at the top of the file or in a [servers.NAME] table"),
    **dict.fromkeys(_UPSTREAM_KEYS, "in a [servers.NAME] table"),
    "name": "at the top of the file",
    "hidden": "in a [tools.NAME] table of a config file",
}


class Section(NamedTuple):
    """The top of a file, or one server's table."""

    layer: Table
    tools: Mapping[str, Table]


def variable_name(key: str) -> str:
    return PREFIX + key.upper()


def read_flags(flags: Table) -> Table:
    return Table({key: _valid(flags, key, value) for key, value in flags.values.items()}, flags.place)


def read_variables() -> Table:
    given = {}
    for variable, value in os.environ.items():
        if not variable.upper().startswith(PREFIX):
            continue
        key = variable[len(PREFIX) :].lower()
        if variable == variable_name("hidden"):
            raise ConfigError(f"{variable} cannot be a variable: it belongs {_HOMES[key]}")
        if key in GENERAL_KEYS and variable == variable_name(key):
            # An empty variable counts as unset, unless that would leave a door open.
            if value or key == "auth_token":
                given[key] = value
        # One that is like none of ours is someone else's: Kubernetes makes MCP_GUARD_PORT for a service.
        elif meant := nearest(key, GENERAL_KEYS, likeness=0.75):
            raise ConfigError(f"{variable} is not a setting: did you mean {variable_name(meant)}?")
    return read_flags(Table(given, variable_name))


def read_top(table: Table) -> Section:
    return _section(table, _TOP_KEYS)


def read_server(table: Table) -> Section:
    return _section(table, _SERVER_TABLE_KEYS)


def _section(table: Table, keys: Collection[str]) -> Section:
    layer = _layer(table, keys)
    return Section(layer, {name: _layer(tool, TOOL_KEYS) for name, tool in table.tables("tools").items()})


def _layer(table: Table, keys: Collection[str]) -> Table:
    """A value with an unset `${VAR}` becomes its error, to be raised if the run turns out to need it."""
    values: dict[str, object] = {}
    for key, value in table.values.items():
        if key not in keys:
            raise table.error(key, _why_not(key, value, keys))
        if key in FIELDS:
            try:
                expanded = _expanded(value, table.place(key))
            except ConfigError as unset:
                values[key] = unset
            else:
                values[key] = _valid(table, key, expanded)
    return Table(values, table.place)


def _why_not(key: str, value: object, keys: Collection[str]) -> str:
    if key in _HOMES:
        return f"does not apply there: it belongs {_HOMES[key]}"
    if meant := nearest(key, keys):
        return f"is not a known key: did you mean {meant}?"
    if isinstance(value, dict):
        return 'is not a known table: a name with a dot in it needs quotes, as in [tools."files.read"]'
    return f"is not a known key: use one of {', '.join(keys)}"


def _expanded(value: object, place: str) -> object:
    if isinstance(value, list):
        return [_expanded(item, place) for item in value]
    return expand(value, place) if isinstance(value, str) else value


def _valid(table: Table, key: str, value: object) -> object:
    try:
        return getattr(Settings.model_validate({key: value}), FIELD_NAMES[key])
    except ValidationError as error:
        message = error.errors()[0]["msg"]
    problem = message[max(message.find("should"), 0) :].partition(", unable")[0]
    # As it was written, because a variable that it refers to may hold a secret.
    shown = f", not {reprlib.repr(table.values[key])}" if FIELDS[key].repr else ""
    raise table.error(key, problem + shown)
