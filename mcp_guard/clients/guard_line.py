"""A command line that runs the guard: recognise one, whether `wrap` or a person wrote it, and change it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from mcp_guard.clients.limits import PRESETS

_GUARD = re.compile(r"(?:^|[/\\])mcp[-_]guard(?:\.exe|\.cmd|\.bat|[@=\[].*)?$", re.IGNORECASE)
_GUARD_IN_SCRIPT = re.compile(r"""mcp[-_]guard["']? run(?= --)""")
_RUNS_ELSEWHERE = re.compile(r"(?:^|[/\\])(?:docker|podman|kubectl|ssh|wsl)(?:\.exe)?$", re.IGNORECASE)


Option = tuple[str, str]
"""A flag with its value, which is empty for a switch."""


@dataclass(frozen=True)
class GuardLine:
    launcher: list[str]
    """What stands before `run`."""
    options: list[Option] = field(repr=False)
    command: list[Any] = field(repr=False)
    """What stands after `--`."""
    separable: bool = True
    """False inside a shell script or a container, where the server's command means something else."""

    @property
    def argv(self) -> list[Any]:
        """The command line of a separable guard."""
        words = [*self.launcher, "run"]
        for flag, value in self.options:
            words += [f"{flag}={value}"] if value.startswith("-") else filter(None, (flag, value))
        return [*words, "--", *self.command] if self.command else words

    @property
    def is_as_wrap_writes(self) -> bool:
        return _as_wrap_writes([word for option in self.options[:2] for word in option][:3])

    def values(self, flag: str) -> list[str]:
        return [value for name, value in self.options if name == flag]

    def value(self, flag: str) -> str | None:
        return next(reversed(self.values(flag)), None)

    def with_options(self, options: Iterable[Option]) -> "GuardLine":
        """Each takes the place of the same flag or its `--no-` form, or else comes last."""
        merged = self.options
        for option in options:
            same = [old for old in merged if _setting(old[0]) == _setting(option[0])]
            merged = [option if old in same else old for old in merged] if same else [*merged, option]
        return replace(self, options=merged)

    def without(self, flag: str) -> "GuardLine":
        return replace(self, options=[option for option in self.options if option[0] != flag])


def read_guard_line(argv: list[Any]) -> GuardLine | None:
    words = [str(word) for word in argv]
    for at in range(1, len(words)):
        if words[at] == "run" and (_is_guard(words, at - 1) or _as_wrap_writes(words[at + 1 : at + 4])):
            end = words.index("--", at) if "--" in words[at:] else len(words)
            elsewhere = _RUNS_ELSEWHERE.search(words[0])
            return GuardLine(words[:at], _options(words[at + 1 : end]), argv[end + 1 :], not elsewhere)
    for word in words:
        if match := _GUARD_IN_SCRIPT.search(word):
            flags = word[match.end() :].partition(" -- ")[0].split()
            return GuardLine(words[:1], _options(flags), [], separable=False)
    return None


def _setting(flag: str) -> str:
    return flag.removeprefix("--").removeprefix("no-")


def _is_guard(words: list[str], at: int) -> bool:
    """In `uv --directory ~/mcp-guard run server.py`, it is only a folder."""
    is_folder = at > 0 and words[at - 1] in ("--directory", "--project", "--prefix", "--cwd", "-C")
    return bool(_GUARD.search(words[at])) and not is_folder


def _as_wrap_writes(words: list[str]) -> bool:
    """`--command` can give the guard any name."""
    return words[::2] == ["--client", "--name"] and words[1] in PRESETS


def _options(words: list[str]) -> list[Option]:
    options: list[Option] = []
    for word in words:
        if word.startswith("--") or not options:
            flag, _, value = word.partition("=")
            options.append((flag, value))
        else:
            options[-1] = (options[-1][0], word)
    return options
