"""Other people's text on a terminal stays text."""

import sys

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ONE_LINE = {code: chr(code).encode("unicode_escape").decode() for code in _CONTROLS}
_MANY_LINES = {code: escape for code, escape in _ONE_LINE.items() if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """Control characters shown as escapes, but for line feeds and tabs."""
    return text.translate(_MANY_LINES)


def one_line(text: str) -> str:
    return text.translate(_ONE_LINE)


def complain(text: str) -> None:
    print(f"mcp-guard: {one_line(text)}", file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
