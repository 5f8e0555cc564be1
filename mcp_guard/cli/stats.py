"""`mcp-guard stats`: result sizes by tool, for choosing a cap."""

import json
import math
import os
from dataclasses import asdict
from itertools import accumulate

from mcp_guard.cli.output import show, table
from mcp_guard.cli.parser import Parser
from mcp_guard.cli.tally import BUCKET_LIMITS, Summary, Tally, summarize
from mcp_guard.cli.terminal import counted
from mcp_guard.errors import ConfigError

_HEADINGS = ("server", "tool", "calls", "p50", "p99", "largest", "clips", "refusals", "saved", "sizes")
_HEIGHTS = "·▁▂▃▄▅▆▇█"
_BAR_CELLS = 30

Row = tuple[str, str, Summary]


def main(argv: list[str]) -> int:
    parser = Parser("stats", description="Show result sizes by tool, from the files that --events writes.")
    parser.add_argument("files", metavar="FILE", nargs="+", help="an events file")
    parser.add_argument("--json", action="store_true", help="print exact figures as JSON")
    options = parser.read(argv)

    tally = Tally()
    for path in options.files:
        try:
            tally.read(os.path.expanduser(path))
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    rows = [(server, tool, summarize(counts)) for (server, tool), counts in sorted(tally.tools.items())]
    rows.sort(key=lambda row: row[2].largest_bytes or 0, reverse=True)
    total = summarize(*tally.tools.values())
    show((_as_json if options.json else _as_text)(rows, total, tally.skipped_lines))
    return 0


def _as_json(rows: list[Row], total: Summary, skipped_lines: int) -> list[str]:
    report = {
        "tools": [{"server": server, "tool": tool, **asdict(summary)} for server, tool, summary in rows],
        "total": asdict(total),
        "histogram_limits": BUCKET_LIMITS,
        "skipped_lines": skipped_lines,
    }
    return [json.dumps(report, indent=2)]


def _as_text(rows: list[Row], total: Summary, skipped_lines: int) -> list[str]:
    lines = ["No calls are recorded yet."]
    if rows:
        shown = [*rows, ("total", "", total)] if len(rows) > 1 else rows
        lines = table([_HEADINGS, *(_cells(*row) for row in shown)], right=range(2, 9))
    if any(total.histogram):
        lines += ["", *_histogram(total.histogram)]
    if skipped_lines:
        lines += ["", f"Skipped {counted(skipped_lines, 'torn or unreadable line')}."]
    return lines


def _cells(server: str, tool: str, summary: Summary) -> list[str]:
    return [
        server,
        tool,
        f"{summary.calls:,}",
        *map(_size, (summary.p50_bytes, summary.p99_bytes, summary.largest_bytes)),
        f"{summary.clips:,}",
        f"{summary.refusals:,}",
        _size(summary.bytes_saved),
        "".join(_HEIGHTS[height] for height in _scaled(summary.histogram, len(_HEIGHTS) - 1)),
    ]


def _histogram(counts: list[int]) -> list[str]:
    labels = [*(f"up to {_size(limit)}" for limit in BUCKET_LIMITS), "larger"]
    # Rounded down, so that 100% means every one.
    shares = [f"{1000 * so_far // sum(counts) / 10:.1f}%" for so_far in accumulate(counts)]
    bars = ["█" * length for length in _scaled(counts, _BAR_CELLS)]
    rows = zip(labels, (f"{count:,}" for count in counts), shares, bars, strict=True)
    return table([("size", "results", "so far", ""), *rows], right=range(3))


def _scaled(counts: list[int], top: int) -> list[int]:
    """Rounded up, as the one huge result among thousands is the one that matters."""
    return [math.ceil(top * count / max(1, *counts)) for count in counts]


def _size(size: int | None) -> str:
    if size is None:
        return "-"
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size} B"
