"""The words with which a client starts the guard."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from mcp_guard.errors import ConfigError


def installed_launcher() -> list[str]:
    """Absolute, for a desktop client's PATH is short. A link is not followed: it outlives upgrades."""
    started = Path(sys.argv[0])
    folder = started.parent if started.stem == "mcp-guard" else Path(sysconfig.get_path("scripts"))
    script = shutil.which("mcp-guard", path=folder)
    return [os.path.abspath(script)] if script else [sys.executable, "-m", "mcp_guard"]


def chosen_launcher(command: str) -> list[str]:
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


def is_temporary(launcher: list[str]) -> bool:
    """`uvx` and `pipx run` install into a cache, which may be cleared at any time."""
    return not {"archive-v0", ".cache", "Caches"}.isdisjoint(Path(launcher[0]).parts)
