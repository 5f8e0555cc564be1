"""Work out the server's command before anything heavy is imported, so that it boots while we do."""

import os

from mcp_guard.config.file import read_file
from mcp_guard.config.targets import Command, given_command, guard_name
from mcp_guard.errors import ConfigError

_NOT_ONE_CHILD = {"--help", "--listen", "--url", "--header", "--header-env", "--transport"}


def split_command(argv: list[str]) -> tuple[list[str], list[str] | None]:
    """Our own arguments, and what follows the first `--` if there is one."""
    if "--" not in argv:
        return argv, None
    return argv[: argv.index("--")], argv[argv.index("--") + 1 :]


def command_to_start(argv: list[str]) -> Command | None:
    """The Command that `read_options` gives for these arguments of `run`, or None if in doubt.

    The settings' own names and values are not judged here, as that takes pydantic. So `read_options`
    may still refuse the run, and the caller must then end the child.
    """
    own, command = split_command(argv)
    flags = _flags(own)
    if command is None or flags is None or flags.keys() & _NOT_ONE_CHILD:
        return None
    path = flags.get("--config")
    if path is not None and not os.path.isfile(os.path.expanduser(path)):
        return None  # A pipe can be read only once.
    try:
        file = read_file(path)
        return given_command(command, file, guard_name(flags.get("--name"), file, command))
    except ConfigError:
        return None


def _flags(arguments: list[str]) -> dict[str, str] | None:
    """The last value of each flag, or None if there is anything but `--flag [VALUE]` and `--flag=VALUE`."""
    flags, waiting = {}, None
    for argument in arguments:
        if argument.startswith("--") and " " not in argument.partition("=")[0]:
            flag, equals, flags[flag] = argument.partition("=")
            waiting = None if equals else flag
        elif waiting and not argument.startswith("-"):
            flags[waiting], waiting = argument, None
        else:
            return None
    return flags
