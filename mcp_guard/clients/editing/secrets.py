"""Guesses at what is secret. They lean towards yes: a wrong yes only hides a word or skips an entry."""

import re
from collections.abc import Iterator
from typing import Any

_SECRET_NAME = re.compile(
    r"auth|bearer|cookie|credential|header|jwt|key|pass|pwd|secret|signature|token|(?<![a-z])pat(?![a-z])",
    re.IGNORECASE,
)
_LONG_RUN = re.compile(r"[A-Za-z0-9_+=-]{16,}")
_RANDOM = re.compile(r"\d|[a-z][A-Z]|[A-Za-z]{16}|^(?:sk|gh[a-z]|xox[a-z]|glpat)[-_]")
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w./~@-]*)?", re.IGNORECASE)
_PATH = re.compile(r"(?:[A-Za-z]:|~|\.\.?)?[/\\][\w ./\\@~-]*")
# Capitals and digits are how passwords look, so only a version or a scoped package may have digits.
_NAME = re.compile(r"[a-z._/~-]*(?:@latest|@\d+(?:\.\d+)+)?|@[a-z0-9-]+/[a-z0-9.@-]+")
_VARIABLE = re.compile(r"\$\{[\w:.-]+\}|\{env:\w+\}")
_FLAG = re.compile(r"--[a-z-]*|-[a-zA-Z]")
_SECRET_FLAGS = ("-H", "-a", "-k", "-p", "-P", "-t", "-u")


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_plain_url(url: str) -> bool:
    """It has no user, query or variable, and nothing like a key in its path."""
    match = _PLAIN_URL.fullmatch(url)
    return match is not None and not _looks_random(match[1] or "")


def harmless_words(argv: list[Any]) -> Iterator[str]:
    """Flags, paths and package names, but not what follows a flag such as `--token`."""
    previous = ""
    for word in map(str, argv):
        announced = previous in _SECRET_FLAGS or (previous.startswith("-") and names_a_secret(previous))
        if _FLAG.fullmatch(word) or (not announced and _is_plain_word(word)):
            yield word
        previous = word


def _is_plain_word(word: str) -> bool:
    bare = _VARIABLE.sub("", word)
    if (" " in bare and names_a_secret(bare)) or " -" in bare or re.match(r"-\w", bare):
        return False
    return is_plain_url(word) or (
        bool(_PATH.fullmatch(bare) or _NAME.fullmatch(bare)) and not _looks_random(bare)
    )


def _looks_random(text: str) -> bool:
    return any(_RANDOM.search(run) for run in _LONG_RUN.findall(text))
