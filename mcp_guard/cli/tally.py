"""Read events files, and add their records up by tool."""

import codecs
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated

import msgspec

from mcp_guard.errors import ConfigError
from mcp_guard.guard.record import Outcome
from mcp_guard.runtime.events import FORMAT_VERSION, RECORD_START

BUCKET_LIMITS = tuple(512 * 4**step for step in range(8))
"""The largest size in each bucket of a histogram. One is the default cap. A last bucket has the rest."""

_Bytes = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class _Versioned(msgspec.Struct, gc=False):
    version: int


class _Record(_Versioned):
    server: str
    tool: str
    outcome: Outcome
    result_bytes: _Bytes
    sent_bytes: _Bytes
    clipped: bool


_decode = msgspec.json.Decoder(_Record, strict=False).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


@dataclass(slots=True)
class Counts:
    calls: int = 0
    clips: int = 0
    refusals: int = 0
    bytes_saved: int = 0
    sizes: list[int] = field(default_factory=list)
    """Of the results that the server gave. A refused, failed or cancelled call has none."""


@dataclass(frozen=True)
class Summary:
    calls: int
    p50_bytes: int | None
    p99_bytes: int | None
    largest_bytes: int | None
    clips: int
    refusals: int
    bytes_saved: int
    histogram: list[int]


def summarize(*parts: Counts) -> Summary:
    sizes = sorted(size for part in parts for size in part.sizes)
    edges = [0, *(bisect_right(sizes, limit) for limit in BUCKET_LIMITS), len(sizes)]

    def percentile(percent: int) -> int | None:
        """By nearest rank, so it is always a size that was seen."""
        return sizes[(len(sizes) * percent - 1) // 100] if sizes else None

    return Summary(
        calls=sum(part.calls for part in parts),
        p50_bytes=percentile(50),
        p99_bytes=percentile(99),
        largest_bytes=percentile(100),
        clips=sum(part.clips for part in parts),
        refusals=sum(part.refusals for part in parts),
        bytes_saved=sum(part.bytes_saved for part in parts),
        histogram=[end - start for start, end in pairwise(edges)],
    )


class Tally:
    def __init__(self) -> None:
        self.tools: defaultdict[tuple[str, str], Counts] = defaultdict(Counts)
        """By server and tool."""
        self.skipped_lines = 0

    def read(self, path: str) -> None:
        """Raises OSError, or ConfigError for a file that is not an events file of our format."""
        calls_before, foreign = self._calls, False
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
        if foreign and self._calls == calls_before:
            raise ConfigError(
                f"{path} holds no records: give a file as --events wrote it (JSON Lines, in UTF-8)"
            )

    @property
    def _calls(self) -> int:
        return sum(counts.calls for counts in self.tools.values())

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

    def _add(self, record: _Record) -> None:
        counts = self.tools[record.server, record.tool]
        counts.calls += 1
        if record.outcome in ("ok", "error"):
            counts.sizes.append(record.result_bytes)
        elif record.outcome == "refused":
            counts.refusals += 1
        if record.clipped:
            counts.clips += 1
            counts.bytes_saved += max(0, record.result_bytes - record.sent_bytes)


def _check_version(record: _Versioned, path: str, number: int) -> None:
    if record.version > FORMAT_VERSION:
        raise ConfigError(
            f"{path}, line {number}: the record has format version {record.version}, and this mcp-guard "
            f"reads version {FORMAT_VERSION}: upgrade it"
        )


def _may_be_torn(line: bytes) -> bool:
    return RECORD_START.startswith(line[: len(RECORD_START)]) and not line.endswith(b"}")
