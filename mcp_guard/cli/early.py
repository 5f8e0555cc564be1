"""Decide when a server may start, so that it boots while the guard imports the rest of itself.

A server may act as soon as it starts, so no wrong flag, variable or config file may get that far. The
settings' rules need pydantic, which is half of our imports. A run with nothing for them to judge, such
as `wrap` writes, starts its server before those imports. Any other starts it once they have judged.
"""

import os
from typing import TYPE_CHECKING

from mcp_guard.config.file import default_path, read_file
from mcp_guard.config.table import PREFIX
from mcp_guard.config.targets import Command, given_command, guard_name
from mcp_guard.errors import ConfigError

if TYPE_CHECKING:
    from mcp_guard.config.settings import Config


def split_command(argv: list[str]) -> tuple[list[str], list[str] | None]:
    """Our own arguments, and what follows the first `--` if there is one."""
    if "--" not in argv:
        return argv, None
    return argv[: argv.index("--")], argv[argv.index("--") + 1 :]


def command_before_reading(argv: list[str]) -> Command | None:
    """The command that `read_options` is sure to give for these arguments of `run`, or else None."""
    own, command = split_command(argv)
    flags = list(zip(own[::2], own[1::2], strict=False))
    if (
        command is None
        or len(own) % 2
        or not all(_is_surely_valid(flag, value) for flag, value in flags)
        or any(variable.upper().startswith(PREFIX) for variable in os.environ)
        or os.path.exists(default_path())
    ):
        return None
    try:
        file = read_file(None)
        return given_command(command, file, guard_name(dict(flags).get("--name"), file, command))
    except ConfigError:
        return None


def command_after_reading(config: "Config") -> Command | None:
    """The command of a run's only server, or None if opening the store may still refuse the run."""
    target = config.servers[0].target
    is_sure = len(config.servers) == 1 and config.settings.store in (None, "temporary")
    return target if is_sure and isinstance(target, Command) else None


def _is_surely_valid(flag: str, value: str) -> bool:
    if flag == "--client":
        from mcp_guard.clients.limits import PRESETS

        return value in PRESETS
    return flag in ("--name", "--entry") and value.isprintable() and value[:1] not in ("", "-")
