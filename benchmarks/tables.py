"""Figures as Markdown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchmarks.timing import Figure

Wanted = Callable[[str], object]
"""Whether the row with this label is to be measured."""

STEEP_GROWTH = 15
"""For ten times the input."""


@dataclass
class Table:
    headings: Sequence[str]
    title: str = ""
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    guard_failed: bool = False

    def add(self, *cells: str, of_guard: Sequence[Figure]) -> None:
        """Add a row, and show it at once. `of_guard` are the guard's own figures in it."""
        if not self.rows:
            print(f"\n{self.title}\n{_row(self.headings)}")
        print(_row(cells), flush=True)
        self.rows.append(list(cells))
        self.guard_failed |= any(isinstance(figure, str) for figure in of_guard)

    def markdown(self) -> str:
        lines = map(_row, [self.headings, ["---"] * len(self.headings), *self.rows])
        return "\n\n".join(filter(None, [self.title, "\n".join(lines), *self.notes]))


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def show(figure: Figure | None) -> str:
    """Two or three significant digits: the noise is larger than any more would say."""
    if figure is None or isinstance(figure, str):
        return figure or ""
    decimals = 0 if abs(figure) >= 100 else 1 if abs(figure) >= 3 else 2 if abs(figure) >= 0.1 else 3
    return f"{figure:,.{decimals}f}"


def growth(usual: Figure, tenfold: Figure) -> str:
    if isinstance(usual, str) or isinstance(tenfold, str):
        return ""
    factor = tenfold / usual
    return f"**x{factor:.0f}**" if factor > STEEP_GROWTH else f"x{factor:.1f}"


def verdict(figure: Figure, *, at_least: float = -math.inf, at_most: float = math.inf) -> str:
    return "yes" if not isinstance(figure, str) and at_least <= figure <= at_most else "**no**"
