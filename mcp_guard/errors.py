"""The error that a person gets for bad usage or a bad config, and help with slips."""

from collections.abc import Collection, Iterable


class ConfigError(Exception):
    """Bad usage or a bad config: one line that names the cause, and exit code 2."""


def nearest(word: str, known: Iterable[str], likeness: float = 0.7) -> str | None:
    """The known word that `word` is probably a slip for."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower()[:100], list(known), 1, likeness)), None)


def suggestion(word: str, known: Collection[str]) -> str:
    meant = nearest(word, known)
    return f"did you mean {meant}?" if meant else f"use one of {', '.join(known)}"
