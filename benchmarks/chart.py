"""The rivals' table as an SVG: one small bar chart a row, each on its own linear scale from zero."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from benchmarks.tables import show
from benchmarks.timing import Figure

_COLUMNS = 3
_MARGIN = 20
_PANEL_WIDTH = 296
_NAME_WIDTH = 82
_BAR_WIDTH = 150
_LINE = 19
_HEAD = 62
_INK, _FAINT_INK = "#1f2328", "#59636e"
_COLOURS = {"mcp-guard": "#0969da", "direct": "#d1d9e0", "bare pipe": "#d1d9e0"}
_RIVAL_COLOUR = "#8c959f"


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    figures: Mapping[str, Figure]
    lossy: Collection[str] = ()


def chart(panels: Sequence[Panel]) -> str:
    parts = [
        _text(_MARGIN, 30, "mcp-guard and its rivals", 'font-size="16" font-weight="bold"'),
        _text(
            _MARGIN,
            48,
            "Medians. Shorter is better, but for calls/s. Each panel has its own scale.",
            faint=True,
        ),
    ]
    top = _HEAD
    for first in range(0, len(panels), _COLUMNS):
        row = panels[first : first + _COLUMNS]
        for column, panel in enumerate(row):
            parts += _panel(panel, _MARGIN + column * _PANEL_WIDTH, top)
        top += _LINE * (2 + max(len(panel.figures) for panel in row))
    if any(panel.lossy for panel in panels):
        top += _LINE
        parts.append(
            _text(_MARGIN, top, "† The answer left out the image, or the start of the text.", faint=True)
        )
    width, height = _MARGIN * 2 + _COLUMNS * _PANEL_WIDTH, top + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12">',
            f'<rect width="{width}" height="{height}" rx="6" fill="#ffffff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _panel(panel: Panel, left: int, top: int) -> list[str]:
    title = f"{panel.title} ({panel.unit})"
    parts = [_text(left, top + _LINE, title, 'font-weight="bold"')]
    largest = max((figure for figure in panel.figures.values() if not isinstance(figure, str)), default=1)
    for line, (name, figure) in enumerate(panel.figures.items(), 2):
        x, y = left + _NAME_WIDTH, top + line * _LINE
        length = 0 if isinstance(figure, str) else max(1, round(_BAR_WIDTH * figure / largest))
        colour = _COLOURS.get(name, _RIVAL_COLOUR)
        faint = name != "mcp-guard"
        parts += [
            _text(left, y, name, faint=faint),
            f'<rect x="{x}" y="{y - 11}" width="{length}" height="13" fill="{colour}"/>',
            _text(x + length + 5, y, show(figure) + (" †" if name in panel.lossy else ""), faint=faint),
        ]
    return parts


def _text(x: int, y: int, words: str, style: str = "", *, faint: bool = False) -> str:
    return f'<text x="{x}" y="{y}" fill="{_FAINT_INK if faint else _INK}" {style}>{escape(words)}</text>'
