"""Reports as plain text. Nothing is cut to fit or read as markup, so they can be piped."""

import sys
from collections.abc import Container, Iterable, Sequence

from rich.cells import cell_len

from mcp_guard.cli.terminal import one_line


def show(lines: Iterable[str]) -> None:
    """Not `print`: under PYTHONUNBUFFERED that drops the rest of a write that was interrupted."""
    stdout = sys.stdout
    with open(
        stdout.fileno(), "w", encoding=stdout.encoding, errors=stdout.errors, closefd=False
    ) as buffered:
        buffered.writelines(f"{line}\n" for line in lines)


def table(rows: Sequence[Sequence[str]], *, right: Container[int] = ()) -> list[str]:
    """One line a row. The columns numbered in `right` are aligned to the right."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return gap + cell if column in right else cell + gap

    return ["  ".join(pad(cell, column) for column, cell in enumerate(row)).rstrip() for row in cells]
