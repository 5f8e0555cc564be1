"""The words with which a client starts the guard."""

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

from mcp_guard.errors import ConfigError

_SPECIAL_TO_CMD = re.compile(r"[\s&^(),;=]")


def installed_launcher() -> list[str]:
    """This guard's full path, as a desktop client's PATH is short. A link is kept: it outlives upgrades."""
    started = Path(sys.argv[0])
    folder = started.parent if started.stem == "mcp-guard" else Path(sysconfig.get_path("scripts"))
    script = folder / ("mcp-guard.exe" if sys.platform == "win32" else "mcp-guard")
    return [os.path.abspath(script)] if os.access(script, os.X_OK) else [sys.executable, "-m", "mcp_guard"]


def chosen_launcher(command: str) -> list[str]:
    """The words of `--command`."""
    if os.path.isfile(command):
        return [command]
    words = shlex.shlex(command, posix=True)
    words.whitespace_split = True
    words.commenters = words.escape = ""  # `#` occurs in git URLs, and `\` in Windows paths
    try:
        launcher = list(words)
    except ValueError:
        raise ConfigError("--command has a quote that is not closed") from None
    if not launcher or not launcher[0]:
        raise ConfigError("--command is empty: give the program, as in --command mcp-guard")
    return launcher


def launcher_for(preset: str, launcher: list[str]) -> list[str]:
    """The launcher as that client's config must hold it.

    On Windows, Cline joins the words with spaces and gives them to cmd.exe. A short name such as
    PROGRA~1 needs no quotes, so it also works in those of its versions that use no shell.
    """
    if sys.platform == "win32" and preset == "cline":
        from mcp_guard.system.windows import short_path

        def one_word(word: str) -> str:
            if not _SPECIAL_TO_CMD.search(word):
                return word
            folder, name = os.path.split(word)
            short = os.path.join(short_path(folder), name)  # the guard is recognised by its own name
            return f'"{word}"' if _SPECIAL_TO_CMD.search(short) else short

        return [one_word(word) for word in launcher]
    return launcher


def is_temporary(launcher: list[str]) -> bool:
    """Whether the guard lies in a cache, where `uvx` and `pipx run` put it, and may be cleared from."""
    return not {"archive-v0", ".cache", "Caches"}.isdisjoint(Path(launcher[0]).parts)
