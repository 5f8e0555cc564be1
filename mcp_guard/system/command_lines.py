"""Turn a server's command into the one string with which Windows starts a process.

A `.cmd` or `.bat` file, such as `npx`, is run by cmd.exe, which reads that string as a line of script.
Each argument must arrive as it was written, so it is quoted for cmd.exe, or else refused.
"""

import ctypes
import errno
import os
import re
import sys
from collections.abc import Sequence
from subprocess import list2cmdline

from mcp_guard.config.targets import Command

_BATCH_SUFFIXES = (".bat", ".cmd")
_SUFFIXES = (".com", ".exe", *_BATCH_SUFFIXES)
_LONGEST_LINE = 8191
_PLAIN_WORD = r"[A-Za-z0-9_@+:./\\-]*[A-Za-z0-9_@+:./-]"
_PERCENT = "%%cd:~,%"
"""A percent sign, then an empty slice of a variable. No name of a variable can run across it."""

_REFUSALS = [
    (r"[\0-\x08\n-\x1f]", rb"", "a line break or control character, which cmd.exe cannot pass on"),
    (r"!", rb"(?im)^[ \t@]*setlocal\b.*enabledelayedexpansion", "a `!`, which that script would expand"),
    (r"[%^]", rb"(?im)^[ \t@]*call\b.*%[*1-9]", "a `%` or `^`, which that script's `call` would change"),
]
"""What an argument may not hold, in which scripts, and why."""

if sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version"):
    _REFUSALS.append((r"%", rb"%[*~1-9]", "a `%`, which Wine's cmd.exe expands a second time"))


def command_line(command: Command) -> str:
    """Find the program and quote its arguments. Raises OSError, or ValueError with the reason."""
    program = _find_program(command)
    if not program.lower().endswith(_BATCH_SUFFIXES):
        return list2cmdline([program, *command.argv[1:]])
    with open(program, "rb") as script:
        return batch_line(program, script.read(), command.argv[1:])


def batch_line(path: str, script: bytes, arguments: Sequence[str]) -> str:
    """The line that runs the batch file at `path`, whose text is `script`."""
    for number, argument in enumerate(arguments, 1):
        for characters, scripts, problem in _REFUSALS:
            if re.search(characters, argument) and re.search(scripts, script):
                raise ValueError(  # without the argument, which may be a secret
                    f"it is a batch file, and its argument {number} holds {problem}."
                    " Start the program that it runs, or pass the value in a variable"
                )
    shell = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    # No AutoRun commands, slices of variables on, `!` off, and only the outer quotes taken away.
    line = f'"{shell}" /d /e:on /v:off /s /c "{" ".join(map(_quoted, [path, *arguments]))}"'
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"it is a batch file, and cmd.exe takes at most {_LONGEST_LINE:,} characters")
    return line


def _quoted(word: str) -> str:
    """Quote a word so that cmd.exe sees all of it as inside quotes, and the C runtime gives it back."""
    if re.fullmatch(_PLAIN_WORD, word):
        return word
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return '"' + doubled.replace("%", _PERCENT) + '"'


def _find_program(command: Command) -> str:
    """The program's full path. A bare name is looked for on the server's PATH, and then in its folder."""
    name, folder = command.argv[0], command.cwd or os.curdir
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command.cwd)
    on_path = [] if os.path.dirname(name) else command.env.get("PATH", "").replace('"', "").split(os.pathsep)
    for place in [*filter(None, on_path), os.curdir]:
        # This also drops the dots and spaces at the end of a name, as Windows would later.
        path = os.path.abspath(os.path.join(folder, place, name))
        # Never the bare name: beside npx.cmd lies a shell script named npx.
        for candidate in [path] if path.lower().endswith(_SUFFIXES) else [path + end for end in _SUFFIXES]:
            if os.path.lexists(candidate) and not os.path.isdir(candidate):  # a Store app is a link
                return candidate
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
