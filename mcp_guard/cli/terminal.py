"""Plain text for a terminal or a pipe. Other people's text stays text, and nothing is cut to fit."""

import sys
from collections.abc import Container, Iterable, Mapping, Sequence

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


def show(lines: Iterable[str]) -> None:
    """Write lines to stdout. Under PYTHONUNBUFFERED, `print` drops the rest of an interrupted write."""
    stdout = sys.stdout
    with open(
        stdout.fileno(), "w", encoding=stdout.encoding, errors=stdout.errors, closefd=False
    ) as buffered:
        buffered.writelines(f"{line}\n" for line in lines)


def table(rows: Sequence[Mapping[str, str]], *, right: Container[int] = ()) -> list[str]:
    """One line a row, under the rows' keys. The columns numbered in `right` are aligned to the right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [headings, *([one_line(row.get(heading, "")) for heading in headings] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, column: int) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if column in right else cell + gap

    return ["  ".join(pad(cell, column) for column, cell in enumerate(row)).rstrip() for row in cells]


def _width(text: str) -> int:
    """The width in a terminal's cells: two for a wide character, none for an accent."""
    from unicodedata import combining, east_asian_width  # `run` draws no table

    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)
