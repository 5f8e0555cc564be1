"""Records that are not one JSON value: the header and the first whole records, and a map of them all."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from operator import itemgetter

from mcp_guard.clipping.kinds.lines import Selection, line_numbers
from mcp_guard.clipping.kinds.outline import MOST_ERRORS, error_lines
from mcp_guard.clipping.kinds.preview import Cutter, Preview, Resume
from mcp_guard.clipping.kinds.records_formats import JsonValues, PythonRepr, Records
from mcp_guard.clipping.kinds.records_map import Profile
from mcp_guard.clipping.kinds.table_formats import TableRecords
from mcp_guard.clipping.kinds.table_printed import AlignedTable, RuledTable
from mcp_guard.clipping.shrink import shrink
from mcp_guard.wire import codec
from mcp_guard.wire.text import mark, utf8_floor

_FORMATS = (JsonValues, PythonRepr, RuledTable, AlignedTable, TableRecords)
_LEAST_RECORDS = 2
_ERRORS_SHOWN = 4
_MOST_REPR_BYTES = 10_000_000
"""What jq's process converts well within its time."""
_LINE_BREAK = re.compile(rb"\r\n?|\n")
_WORD = re.compile(rb"\w")
_INDENT = re.compile(rb"[\r\n]\s*")


def read(text: bytes) -> Cutter | None:
    for records in likely_formats(text):
        with suppress(*codec.UNREADABLE):
            cutter = _RecordCutter(records)
            if cutter.profile.count >= _LEAST_RECORDS:
                return cutter
    return None


def likely_formats(text: bytes) -> Iterator[Records]:
    """Each format that the text opens in. Only reading all of it tells."""
    for each in _FORMATS:
        if (records := each.find(text)) is not None:
            yield records
            if each is RuledTable:
                return  # read by its bars alone, it would be miscounted


class _RecordCutter:
    is_document = False

    def __init__(self, records: Records) -> None:
        self._records, self._text = records, records.text
        self._found: dict[int, tuple[int, int, int]] = {}
        self._read()
        if not records.is_settled:
            self._read()
        if isinstance(records, TableRecords) and self._runs:
            self._find_errors()

    def _read(self) -> None:
        self.profile = Profile()
        self._firsts: list[int] = []
        self._runs: list[tuple[int, int]] = []
        for run in self._records.runs():
            self._firsts.append(self.profile.count)
            self._runs.append((run.start, run.end))
            if isinstance(run.records, list):
                self.profile.add(run.records)
            else:
                self.profile.add_columns(run.records, run.size)

    def _find_errors(self) -> None:
        """A log may have the form of a table, with any names or none."""
        records = self._records
        found = [at for at in error_lines(self._text, in_code=False) if records.start <= at < records.end]
        if found:
            searched = found[-1] + 1 if len(found) >= MOST_ERRORS else len(self._text)
            places = list(map(self._index_at, found[:_ERRORS_SHOWN]))
            self.profile.add_reports(places, len(found) * len(self._text) / searched)

    def _index_at(self, offset: int) -> int:
        number = max(0, bisect_right(self._runs, offset, key=itemgetter(0)) - 1)
        starts = [start for start, _ in self._records.spans(*self._runs[number])]
        return self._firsts[number] + max(0, bisect_right(starts, offset) - 1)

    def cut(self, budget: int) -> Preview:
        records, text = self._records, self._text
        count = f"{self.profile.count} {records.unit}"
        if self._line_after:
            count += f" before line {self._line_after}"
        openings = (f"{records.name}: {count} (jq reads it as {records.in_jq}).", f"{count}.")
        told = next(filter(None, (self.profile.map(each, self._find, budget // 2) for each in openings)), "")
        selection = Selection(text, budget - len(told.encode()))
        if len(text) - records.end <= selection.room // 4:
            selection.take(records.end, len(text))
        else:
            selection.take_suffix(selection.room // 4)
        room = selection.room
        whole_runs = bisect_right(self._runs, room, hi=len(self._runs) - 1, key=itemgetter(1))
        shown, end = self._firsts[whole_runs], self._runs[whole_runs - 1][1] if whole_runs else 0
        for _, record_end in records.spans(*self._runs[whole_runs]):
            line_end = record_end + text.startswith(b"\r", record_end)
            line_end += text.startswith(b"\n", line_end)
            if line_end > room:
                break
            shown, end = shown + 1, line_end
        if end < room // 3:  # a record too large to show whole would leave next to nothing
            selection.take_prefix(room)
        else:
            selection.take(0, end)
        return selection.preview(self._resume(shown, end), told)

    @cached_property
    def _line_after(self) -> int:
        """The line of what follows the records and is not counted, such as a total. 0 if nothing does."""
        end = self._records.end
        has_more = self._text.endswith(b"\n", 0, end) and _WORD.search(self._text, end)
        return line_numbers(self._text, [end])[0] if has_more else 0

    def _resume(self, shown: int, end: int) -> Resume:
        if isinstance(self._records, PythonRepr):
            return {"jq": f".[{shown}:]"} if len(self._text) <= _MOST_REPR_BYTES else {"offset": end}
        at_line = end < len(self._text) and (end == 0 or self._text[end - 1] == ord("\n"))
        return {"line": self._text.count(b"\n", 0, end) + 1} if at_line else {"offset": end}

    def _find(self, index: int, most: int) -> tuple[str, bytes, bool]:
        records, text = self._records, self._text
        if index not in self._found:
            number = bisect_right(self._firsts, index) - 1
            start, end = next(islice(records.spans(*self._runs[number]), index - self._firsts[number], None))
            self._found[index] = start, end, text.count(b"\n", 0, start) + 1
        start, end, line = self._found[index]
        if isinstance(records, JsonValues):
            shrunk = shrink(text[start:end], most)
            return f"line {line}", shrunk.json, not shrunk.cuts
        # On one line, so that no part of it can pass for our own words.
        is_repr = isinstance(records, PythonRepr)
        record = text[start:end].rstrip(b"\r")
        record = _INDENT.sub(b" ", record) if is_repr else _LINE_BREAK.sub(rb"\\n", record)
        place = f".[{index}]" if is_repr else f"line {line}"
        if len(record) <= most:
            return place, record, True
        kept = utf8_floor(record, most - len(mark(len(record))))
        return place, record[:kept] + mark(len(record) - kept), False
