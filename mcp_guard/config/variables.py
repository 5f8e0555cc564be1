"""`${VAR}` in a config file, and the environment that a child gets."""

import os
import re
import sys
from collections.abc import Collection, Mapping

from mcp_guard.errors import ConfigError

PREFIX = "MCP_GUARD_"

# `$${`, which is a literal `${`; `${VAR}` and `${VAR:-default}`; and a client's own, such as `${input:id}`.
_REFERENCE = r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?:(?::-(?P<default>[^{}]*))|(?P<foreign>:[\w.-]+))?\}"

_NEVER_WITHHELD = (
    r"PATH|PATHEXT|HOME|PWD|USER|USERNAME|LOGNAME|SHELL|TERM|TZ|LANG|LC_\w+|XDG_\w+|TMPDIR|TEMP|TMP"
    r"|USERPROFILE|HOMEDRIVE|HOMEPATH|APPDATA|LOCALAPPDATA|PROGRAMFILES|SYSTEMROOT|SYSTEMDRIVE|COMSPEC"
)
"""Every program needs these, and one table's `${HOME}/notes` must not take them from the other servers."""


def expand(text: str, place: str) -> str:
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
            raise ConfigError(f"{place} needs the variable {name}: set it, or write ${{{name}:-default}}")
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
    return set(map(_canonical, names))


def child_environment(withheld: Collection[str], added: Mapping[str, str]) -> dict[str, str]:
    """Our environment less `withheld`, plus `added`, and never our own settings."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in withheld or re.fullmatch(_NEVER_WITHHELD, name)
    }
    environment.update((_canonical(name), value) for name, value in added.items())
    return {name: value for name, value in environment.items() if not name.startswith(PREFIX)}


def _canonical(name: str) -> str:
    return name.upper() if sys.platform == "win32" else name
