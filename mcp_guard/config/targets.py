"""Where an upstream is, a command or a URL, and how a command is read from the user's words.

Any part of a target may hold a secret, so a repr shows little.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from mcp_guard.config.file import ConfigFile
from mcp_guard.config.table import PREFIX, Table, as_text, canonical, references
from mcp_guard.errors import ConfigError

COMMAND_KEYS = ("command", "args", "env", "cwd")
REMOTE_KEYS = ("url", "headers", "transport", "oauth")

_NEVER_WITHHELD = (
    r"PATH|PATHEXT|HOME|PWD|USER|USERNAME|LOGNAME|SHELL|TERM|TZ|LANG|LC_\w+|XDG_\w+|TMPDIR|TEMP|TMP"
    r"|USERPROFILE|HOMEDRIVE|HOMEPATH|APPDATA|LOCALAPPDATA|PROGRAMFILES|SYSTEMROOT|SYSTEMDRIVE|COMSPEC"
)
"""Every program needs these, and one table's `${HOME}/notes` must not take them from the other servers."""

Transport = Literal["http", "sse"]


class Command(NamedTuple):
    argv: tuple[str, ...]
    env: Mapping[str, str]
    """The child's whole environment."""
    cwd: str | None = None

    def __repr__(self) -> str:
        return f"Command({self.argv[0]!r}, ...)"


class OAuthOptions(NamedTuple):
    """How to sign in. With none set, the guard registers itself and asks for what the server suggests."""

    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None
    """The one authorization server to use."""
    client_metadata_url: str | None = None
    """The URL of a Client ID Metadata Document."""
    redirect_uri: str | None = None
    """A loopback URI, in which port 0 stands for any free one."""
    scopes: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        return "OAuthOptions(...)"


class Remote(NamedTuple):
    url: str
    headers: Mapping[str, str] = MappingProxyType({})
    transport: Transport | None = None
    """None tries Streamable HTTP first, then SSE."""
    oauth: OAuthOptions = OAuthOptions()

    def __repr__(self) -> str:
        return f"Remote(..., transport={self.transport!r})"


Target = Command | Remote


def given_command(argv: Sequence[str], file: ConfigFile, name: str) -> Command:
    """The command that stands after `--`."""
    if not argv or not argv[0]:
        raise ConfigError("the server's command is missing after `--`")
    return _command(argv, additions(file, name), file, name)


def listed_command(file: ConfigFile, name: str) -> Command:
    """The command of the table `[servers.NAME]`."""
    table = file.servers[name]
    program = table.text("command")
    if not program:
        raise table.error("command", "is empty: name the program to start")
    arguments = table.values.get("args", [])
    if not isinstance(arguments, list):
        raise table.error("args", 'should be a list, such as ["-y", "server"]')
    words = [as_text(word, f"{table.place('args')}[{index}]") for index, word in enumerate(arguments)]
    return _command([program, *words], table, file, name)


def additions(file: ConfigFile, name: str) -> Table:
    """What a table adds to an upstream from the command line: nothing, if it has an upstream of its own."""
    table = file.top.table("servers").table(name)
    return table._replace(values={}) if table.values.keys() & {"command", "url"} else table


def _command(argv: Sequence[str], table: Table, file: ConfigFile, name: str) -> Command:
    table.refuse(REMOTE_KEYS, "is for a server with a URL, and this one has a command")
    added = table.table("env").texts()
    if any(not variable or "=" in variable or "\0" in variable for variable in added):
        raise table.error("env", 'has a key that cannot name a variable: write { NAME = "value" }')
    own_variables = references(file.servers[name].values) if name in file.servers else set()
    folder = table.text("cwd")
    return Command(
        (os.path.expanduser(argv[0]), *argv[1:]),
        _environment(file.server_variables - own_variables, added),
        os.path.expanduser(folder) if folder else None,
    )


def _environment(withheld: Collection[str], added: Mapping[str, str]) -> dict[str, str]:
    """Our environment less `withheld`, plus `added`, and never our own settings."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in withheld or re.fullmatch(_NEVER_WITHHELD, name)
    }
    environment.update((canonical(name), value) for name, value in added.items())
    return {name: value for name, value in environment.items() if not name.startswith(PREFIX)}
