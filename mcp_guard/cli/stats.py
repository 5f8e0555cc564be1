"""`mcp-guard stats`: read events files, and show result sizes by tool, for choosing a cap."""

import codecs
import json
import math
import os
from bisect import bisect_right
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from itertools import accumulate, pairwise
from typing import Annotated

import msgspec

from mcp_guard.cli.parser import Parser
from mcp_guard.cli.terminal import counted, show, table
from mcp_guard.clients.tool_names import RETRIEVAL_PREFIX
from mcp_guard.errors import ConfigError
from mcp_guard.guard.actions import Outcome
from mcp_guard.runtime.events import FORMAT_VERSION, RECORD_START

BUCKET_LIMITS = tuple(512 * 4**step for step in range(8))
"""The largest size in each bucket of a histogram. One is the default cap. A last bucket has the rest."""

_Bytes = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class _Versioned(msgspec.Struct, gc=False):
    version: int


class _Event(_Versioned):
    server: str
    tool: str
    outcome: Outcome
    result_bytes: _Bytes
    sent_bytes: _Bytes
    clipped: bool
    retrieval: bool | None = None
    """None in the records of earlier releases, which also lack `original`."""
    original: str = ""


_decode = msgspec.json.Decoder(_Event, strict=False).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


@dataclass(slots=True)
class ToolCounts:
    calls: int = 0
    clips: int = 0
    refusals: int = 0
    clips_read: int = 0
    retrievals: int = 0
    bytes_retrieved: int = 0
    bytes_cut: int = 0
    sizes: list[int] = field(default_factory=list)
    """Of the results that the server gave. A refused, failed or cancelled call has none."""


@dataclass(frozen=True)
class ToolSummary:
    calls: int
    p50_bytes: int | None
    p99_bytes: int | None
    largest_bytes: int | None
    clips: int
    refusals: int
    clips_read: int
    retrievals: int
    bytes_retrieved: int
    bytes_saved: int
    histogram: list[int]


def summarize(*parts: ToolCounts) -> ToolSummary:
    sizes = sorted(size for part in parts for size in part.sizes)
    edges = [0, *(bisect_right(sizes, limit) for limit in BUCKET_LIMITS), len(sizes)]

    def percentile(percent: int) -> int | None:
        """By nearest rank, so it is always a size that was seen."""
        return sizes[(len(sizes) * percent - 1) // 100] if sizes else None

    return ToolSummary(
        calls=sum(part.calls for part in parts),
        p50_bytes=percentile(50),
        p99_bytes=percentile(99),
        largest_bytes=percentile(100),
        clips=sum(part.clips for part in parts),
        refusals=sum(part.refusals for part in parts),
        clips_read=sum(part.clips_read for part in parts),
        retrievals=sum(part.retrievals for part in parts),
        bytes_retrieved=sum(part.bytes_retrieved for part in parts),
        bytes_saved=sum(part.bytes_cut - part.bytes_retrieved for part in parts),
        histogram=[end - start for start, end in pairwise(edges)],
    )


@dataclass(slots=True)
class _StoredClip:
    counts: ToolCounts
    was_read: bool = False


class EventTotals:
    def __init__(self) -> None:
        self.tools: defaultdict[tuple[str, str], ToolCounts] = defaultdict(ToolCounts)
        """By server and tool."""
        self.skipped_lines = 0
        self._records = 0
        self._clips: dict[str, _StoredClip] = {}
        """By the digest of their ids."""
        self._latest: dict[str, _StoredClip] = {}
        """By server, for records that have no digest."""
        self._retrievals: list[tuple[_Event, _StoredClip | None]] = []

    def charge_retrievals(self) -> None:
        """Count each retrieval under the tool whose result it read, which may be in another file."""
        for record, guess in self._retrievals:
            clip = self._clips.get(record.original, guess)
            counts = clip.counts if clip else self.tools[record.server, record.tool]
            counts.retrievals += 1
            counts.bytes_retrieved += record.sent_bytes
            if clip and not clip.was_read:
                clip.was_read = True
                counts.clips_read += 1

    def read(self, path: str) -> None:
        """Raises OSError, or ConfigError for a file that is not an events file of our format."""
        records_before, foreign = self._records, False
        with open(path, "rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    record = _decode(line)
                except _UNREADABLE:
                    line = line.removeprefix(codecs.BOM_UTF8).strip()
                    self._salvage(line, path, number)
                    foreign = foreign or not _may_be_torn(line)
                else:
                    _check_version(record, path, number)
                    self._add(record)
        if foreign and self._records == records_before:
            raise ConfigError(
                f"{path} holds no records: give a file as --events wrote it (JSON Lines, in UTF-8)"
            )

    def _salvage(self, line: bytes, path: str, number: int) -> None:
        """Another guard may have appended its record to a torn one."""
        first, *others = line.split(RECORD_START)
        torn = False
        for piece in filter(None, [first, *(RECORD_START + other for other in others)]):
            try:
                _check_version(msgspec.json.decode(piece, type=_Versioned), path, number)
                self._add(_decode(piece))
            except _UNREADABLE:
                torn = True
        self.skipped_lines += torn

    def _add(self, record: _Event) -> None:
        self._records += 1
        if record.retrieval or (record.retrieval is None and record.tool.startswith(RETRIEVAL_PREFIX)):
            self._retrievals.append((record, None if record.retrieval else self._latest.get(record.server)))
            return
        counts = self.tools[record.server, record.tool]
        counts.calls += 1
        if record.outcome in ("ok", "error"):
            counts.sizes.append(record.result_bytes)
        elif record.outcome == "refused":
            counts.refusals += 1
        if record.clipped:
            counts.clips += 1
            counts.bytes_cut += max(0, record.result_bytes - record.sent_bytes)
            self._latest[record.server] = clip = _StoredClip(counts)
            if record.original:
                self._clips[record.original] = clip


def _check_version(record: _Versioned, path: str, number: int) -> None:
    if record.version > FORMAT_VERSION:
        raise ConfigError(
            f"{path}, line {number}: the record has format version {record.version}, and this mcp-guard "
            f"reads version {FORMAT_VERSION}: upgrade it"
        )


def _may_be_torn(line: bytes) -> bool:
    return RECORD_START.startswith(line[: len(RECORD_START)]) and not line.endswith(b"}")


_HEADINGS = (
    "server",
    "tool",
    "calls",
    "p50",
    "p99",
    "largest",
    "clips",
    "read",
    "refusals",
    "saved",
    "sizes",
)
_HEIGHTS = "·▁▂▃▄▅▆▇█"
_BAR_CELLS = 30

Row = tuple[str, str, ToolSummary]


def main(argv: list[str]) -> int:
    parser = Parser("stats", description="Show result sizes by tool, from the files that --events writes.")
    parser.add_argument("files", metavar="FILE", nargs="+", help="an events file")
    parser.add_argument("--json", action="store_true", help="print exact figures as JSON")
    options = parser.read(argv)

    totals = EventTotals()
    for path in options.files:
        try:
            totals.read(os.path.expanduser(path))
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    totals.charge_retrievals()
    rows = [(server, tool, summarize(counts)) for (server, tool), counts in sorted(totals.tools.items())]
    rows.sort(key=lambda row: row[2].largest_bytes or 0, reverse=True)
    total = summarize(*totals.tools.values())
    show((_as_json if options.json else _as_text)(rows, total, totals.skipped_lines))
    return 0


def _as_json(rows: list[Row], total: ToolSummary, skipped_lines: int) -> list[str]:
    report = {
        "tools": [{"server": server, "tool": tool, **asdict(summary)} for server, tool, summary in rows],
        "total": asdict(total),
        "histogram_limits": BUCKET_LIMITS,
        "skipped_lines": skipped_lines,
    }
    return [json.dumps(report, indent=2)]


def _as_text(rows: list[Row], total: ToolSummary, skipped_lines: int) -> list[str]:
    lines = ["No calls are recorded yet."]
    if rows:
        shown = [*rows, ("total", "", total)] if len(rows) > 1 else rows
        lines = table([_HEADINGS, *(_cells(*row) for row in shown)], right=range(2, 10))
    if total.clips or total.retrievals:
        cost = f"{counted(total.retrievals, 'retrieval')} cost {_size(total.bytes_retrieved)}"
        lines += [
            "",
            f"The model read more of {total.clips_read:,} of {counted(total.clips, 'clip')}: {cost}.",
        ]
    if any(total.histogram):
        lines += ["", *_histogram(total.histogram)]
    if skipped_lines:
        lines += ["", f"Skipped {counted(skipped_lines, 'torn or unreadable line')}."]
    return lines


def _cells(server: str, tool: str, summary: ToolSummary) -> list[str]:
    return [
        server,
        tool,
        f"{summary.calls:,}",
        *map(_size, (summary.p50_bytes, summary.p99_bytes, summary.largest_bytes)),
        f"{summary.clips:,}",
        f"{summary.clips_read:,}",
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
        if abs(size) >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size} B"
