"""Tables: CSV with any usual delimiter, TSV, and Markdown.

Logs and prose have commas too, so a table needs a header that is unlike its rows, and rows of one width.
A column holds numbers if most of its cells are numbers, and none has a leading zero as ids do.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice, zip_longest
from typing import Any

from mcp_guard.clipping.kinds.records_columns import MISSING, NUMBER, Layout
from mcp_guard.clipping.kinds.records_formats import Records, Run
from mcp_guard.wire import codec
from mcp_guard.wire.container import MOST_RUN_BYTES, RUN_BYTES
from mcp_guard.wire.text import text_start

_DELIMITERS = {"\t": "TSV", ",": "CSV", ";": "CSV", "|": "A table"}
_SAMPLE_BYTES = 1 << 14
_SAMPLE_ROWS = 40
_TITLE_ROWS = 6
_FOOT_LINES = 3
_FRAME_BYTES = 2048
_NAME = re.compile(r"[^{}\x00-\x08\x1b]{0,120}")
_NOT_A_NAME = re.compile(r"\d:\d\d|://|^[-+.]?\d[\d.,]*$")
_YEAR = re.compile(r"(?:19|20)\d\d")
_NOT_A_TITLE = re.compile(rb"^(?:diff |@@ |--- )", re.MULTILINE)
_DIGITS = re.compile(r"\d+")
_NUMBER = re.compile(r" *-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})? *")
_NUMBER_BYTES = b"0123456789.,-+eE "
_LEADING_ZERO = re.compile(r"0[0-9]+")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})")
_TOTALS = re.compile(rb'(?i)"?(?:grand )?(?:totals?|sum):?"?[,;\t|]')
_CLOSING_QUOTE = re.compile(rb'(?:[^"]++|"")*+"')
_LAST_ROW = "\x01"
_RULE = re.compile(rb"\n(?=[^\n]*[|+])[ |:+]*-[-| :+]*\r?\n")
_AFTER_MARKDOWN = re.compile(rb"\n(?![^\n|]*+\|)")
_PIPE = re.compile(r"(?<!\\)\|")


class TableRecords(Records):
    unit = "rows"

    def __init__(self, text: bytes, start: int, end: int, delimiter: str, header: Sequence[str]) -> None:
        """A table with no header has an empty name for each column."""
        super().__init__(text, start, end)
        self.name = _DELIMITERS[delimiter]
        self.in_jq = f"a list of {'objects' if any(header) else 'lists'}"
        self._delimiter = delimiter
        self._is_padded = any(name != name.strip() for name in header)
        self._names: list[str | int] = [*_distinct(header)] if any(header) else [*range(len(header))]
        self._has_text: set[str | int] = set()
        self._has_decimal_commas: set[str | int] = set()

    @classmethod
    def find(cls, text: bytes) -> "TableRecords | None":
        start = text_start(text)
        sample = text[start : text.rfind(b"\n", 0, _SAMPLE_BYTES) + 1 if len(text) > _SAMPLE_BYTES else None]
        if sample.count(b"\n") < _TITLE_ROWS:  # long rows
            sample = text[start : text.rfind(b"\n", 0, MOST_RUN_BYTES // 4) + 1]
        tables = (_find_delimited(text, start, sample, d) for d in _DELIMITERS if d.encode() in sample)
        return max(filter(None, tables), key=lambda table: len(table._names), default=None)

    def runs(self) -> Iterator[Run]:
        return self._runs(exact=False)

    def spans(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        lines = self.text[start:end].split(b"\n")
        offsets = list(accumulate((len(line) + 1 for line in lines), initial=start))
        first = 0
        for row, lines_read in self._numbered_rows(self._decode(start, end)):
            if any(map(str.strip, row)):
                yield offsets[first], min(end, offsets[lines_read] - 1)
            first = lines_read

    def as_json(self) -> bytes:
        pieces = []
        for run in self._runs(exact=True):
            assert isinstance(run.records, dict)
            names, rows = list(run.records), zip(*(cells for cells, _ in run.records.values()), strict=True)
            if isinstance(names[0], int):
                records: list[Any] = [[cell for cell in row if cell is not MISSING] for row in rows]
            elif any(MISSING in cells for cells, only in run.records.values() if only is Any):
                records = [
                    {k: v for k, v in zip(names, row, strict=True) if v is not MISSING} for row in rows
                ]
            else:
                records = [dict(zip(names, row, strict=True)) for row in rows]
            pieces.append(codec.dumps(records)[1:-1])
        return b"[%b]" % b",".join(pieces) if self.is_settled else self.as_json()

    def _runs(self, *, exact: bool) -> Iterator[Run]:
        self.is_settled = True
        leads: Counter[str | int] = Counter()  # by how many cells a column's numbers outnumber its text
        start, rows, ragged = self.start, 0, 0
        while start < self.end:
            end, cells, misfits = self._next_run(start)
            rows, ragged = rows + len(cells[0]), ragged + misfits
            if ragged > 3 + rows // 50:
                raise ValueError("the rows are not of one width")
            columns: dict[str | int, tuple[list[Any], Layout]] = {}
            for name, column in zip([*self._names, self._name_for_extras], cells, strict=False):
                was_read = name in leads
                if name not in self._has_text and (numbers := self._numbers(name, column, leads, exact)):
                    columns[name] = numbers
                else:
                    self.is_settled &= name in self._has_text or not was_read
                    self._has_text.add(name)
                    columns[name] = column, Any if misfits else str
            if cells[0]:
                yield Run(start, end, len(cells[0]), columns)
            start = end

    @property
    def _name_for_extras(self) -> str | int:
        return len(self._names) if isinstance(self._names[0], int) else "(extra cells)"

    def _next_run(self, start: int) -> tuple[int, list[list[Any]], int]:
        """Its end, its columns, and the number of its rows that have another width."""
        end, width = self._line_end(start + RUN_BYTES), len(self._names)
        while True:
            if end - start > MOST_RUN_BYTES:
                raise ValueError("a row is too long")
            run = self._decode(start, end)
            if (columns := self._split(run)) is not None:
                return end, columns, 0
            *rows, last = self._rows(f"{run}\n{_LAST_ROW}")
            if last == [_LAST_ROW]:
                break
            if (closing := _CLOSING_QUOTE.match(self.text, end, self.end)) is None:
                raise ValueError("a quote is not closed")
            end = self._line_end(closing.end())
        rows = [row for row in rows if (row and row[0].strip()) or any(map(str.strip, row))]
        if self._is_padded:
            rows = [list(map(str.strip, row)) for row in rows]
        misfits = len(rows) - list(map(len, rows)).count(width)
        if not misfits:
            return end, [list(column) for column in zip(*rows, strict=True)] or [[]], 0
        rows = [
            [*row[:width], self._delimiter.join(row[width:])] if any(row[width:]) else row[:width]
            for row in rows
        ]
        padded = zip_longest(*rows, range(width), fillvalue=MISSING)
        return end, [list(column[:-1]) for column in padded], misfits

    def _split(self, run: str) -> list[list[str]] | None:
        """The quick way to the columns of a run with no quote, no empty row and no row of another width."""
        if '"' in run or "\r" in run:
            return None
        delimiter, step = self._delimiter, len(self._names) + 1
        cells = run.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
        line_ends = cells[step - 1 :: step]
        if len(cells) % step != step - 1 or not line_ends.count("\n") == len(line_ends) == run.count("\n"):
            return None
        columns = [cells[index::step] for index in range(step - 1)]
        if self._is_padded:
            columns = [list(map(str.strip, column)) for column in columns]
        return columns if all(map(str.strip, columns[0])) else None

    def _rows(self, run: str) -> list[list[str]]:
        try:
            return list(
                csv.reader(io.StringIO(run), delimiter=self._delimiter, skipinitialspace=self._is_padded)
            )
        except csv.Error as error:
            raise ValueError(error) from None

    def _numbered_rows(self, run: str) -> Iterator[tuple[list[str], int]]:
        """Each row with the number of its last line."""
        reader = csv.reader(io.StringIO(run), delimiter=self._delimiter, skipinitialspace=self._is_padded)
        return ((row, reader.line_num) for row in reader)

    def _decode(self, start: int, end: int) -> str:
        run = self.text[start:end].decode()
        return (run.replace("\r\n", "\n") if "\r" in run else run).removesuffix("\n")

    def _line_end(self, offset: int) -> int:
        return self.text.find(b"\n", offset, self.end) + 1 or self.end

    def _numbers(
        self, name: str | int, cells: list[Any], leads: Counter[str | int], exact: bool
    ) -> tuple[list[Any], Layout] | None:
        """The cells as numbers, with null for an empty one. None for a column of text."""
        loads = codec.loads_exact if exact else codec.loads
        with suppress(TypeError, ValueError):
            joined = ",".join(cells).encode()
            if not joined.translate(None, _NUMBER_BYTES) and len(numbers := loads(b"[%b]" % joined)) == len(
                cells
            ):
                leads[name] += len(cells)
                return numbers, NUMBER
        texts = Counter(cells)
        del texts[MISSING], texts[""]
        if self._delimiter == ";" and name not in leads and any(map(_DECIMAL_COMMA.fullmatch, texts)):
            self._has_decimal_commas.add(name)
        written = {cell: cell for cell in texts}
        if name in self._has_decimal_commas:
            written = {cell: cell.replace(",", ".") for cell in texts if "." not in cell}
        found = [cell for cell, number in written.items() if _NUMBER.fullmatch(number)]
        lead = leads[name] + 2 * sum(map(texts.__getitem__, found)) - texts.total()
        if lead < 0 or any(map(_LEADING_ZERO.fullmatch, texts.keys() - found)):
            return None
        leads[name] = lead
        values = dict(zip(found, loads(f"[{','.join(map(written.__getitem__, found))}]"), strict=True))
        values[""] = None
        return list(map(values.get, cells, cells)), Any


class MarkdownTable(TableRecords):
    """Also as database shells print one. It is nearly all of the text."""

    @classmethod
    def find(cls, text: bytes) -> "MarkdownTable | None":
        for rule in islice(_RULE.finditer(text, 0, _FRAME_BYTES + _SAMPLE_BYTES), 2):
            first = text.rfind(b"\n", 0, rule.start()) + 1
            header = _cells(text[first : rule.start()].decode("utf-8-sig"))
            after = _AFTER_MARKDOWN.search(text, rule.end() - 1)
            end = after.end() if after else len(text)
            is_most = first + len(text) - end <= min(2 * _FRAME_BYTES, len(text) // 2)
            if len(header) > 1 and is_most and not _NOT_A_TITLE.search(text, 0, first):
                table = cls(text, rule.end(), end, "|", header)
                table.name, table._is_padded = "A table", True
                return table
        return None

    def _split(self, run: str) -> list[list[str]] | None:
        if "\\|" in run or run[:1] + run[-1:] != "||" or run.count("|\n|") != run.count("\n"):
            return None
        return super()._split(run[1:-1].replace("|\n|", "\n"))

    def _rows(self, run: str) -> list[list[str]]:
        return list(map(_cells, run.split("\n")))

    def _numbered_rows(self, run: str) -> Iterator[tuple[list[str], int]]:
        return ((_cells(line), number) for number, line in enumerate(run.split("\n"), 1))


def _cells(line: str) -> list[str]:
    line = line.strip().removeprefix("|")
    if "\\|" not in line:
        return line.removesuffix("|").split("|")
    cells = [cell.replace("\\|", "|") for cell in _PIPE.split(line)]
    return cells if cells[-1] else cells[:-1]


def _find_delimited(text: bytes, start: int, sample: bytes, delimiter: str) -> TableRecords | None:
    reader = csv.reader(io.StringIO(sample.decode()), delimiter=delimiter)
    rows: list[tuple[list[str], int]] = []
    with suppress(csv.Error):
        rows.extend((row, reader.line_num) for row in islice(reader, _TITLE_ROWS + _SAMPLE_ROWS))
    rows = [(row, line) for row, line in rows if any(map(str.strip, row))]
    if len(rows) < 3:
        return None
    [(width, _)] = Counter(len(row) for row, _ in rows).most_common(1)
    titles = next(
        (at for at, (row, _) in enumerate(rows) if len(row) == width and _is_filled(row)), len(rows)
    )
    body = [row for row, _ in rows[titles + 1 :] if len(row) == width]
    if width < 2 or titles >= _TITLE_ROWS or len(body) < max(2, len(rows) - titles - 1 - _FOOT_LINES):
        return None
    header, line = rows[titles]
    if not _is_header(header, body):
        numeric = sum(all(map(_NUMBER.fullmatch, column)) for column in zip(header, *body, strict=True))
        if titles or width < 3 or numeric * 2 < width:
            return None
        header, line = [""] * width, 0
    first_row = start + sum(len(passed) + 1 for passed in sample.split(b"\n", line)[:line])
    if _NOT_A_TITLE.search(text, 0, first_row):
        return None
    return TableRecords(text, first_row, _before_foot(text, delimiter.encode()), delimiter, header)


def _is_filled(row: list[str]) -> bool:
    """A spreadsheet pads its title row with empty cells."""
    filled = sum(map(bool, map(str.strip, row)))
    return filled * 2 > len(row) or (len(row) == 2 and bool(row[1]))


def _is_header(header: list[str], body: list[list[str]]) -> bool:
    """Whether these are names, none of which looks like the cells below it."""
    is_sentence = len(header) < 4 and any(cell.startswith(" ") or cell.count(" ") > 3 for cell in header)
    if header[0].startswith((" ", "\t")) or (is_sentence and len(header) == 2):
        return False
    for index, (name, *cells) in enumerate(zip(header, *body, strict=True)):
        name = name.strip()
        if not name or (index and _YEAR.fullmatch(name)):
            continue
        if not _NAME.fullmatch(name) or _NOT_A_NAME.search(name) or (is_sentence and name.count(" ") > 5):
            return False
        pattern = _DIGITS.sub("0", name)
        if sum(_DIGITS.sub("0", cell.strip()) == pattern for cell in cells) * 8 > len(cells):
            return False
    return True


def _before_foot(text: bytes, delimiter: bytes) -> int:
    """Where the rows end. Totals are no row, nor is a last line with no delimiter, such as a fence."""
    end = len(text)
    for _ in range(2 * _FOOT_LINES):
        first = text.rfind(b"\n", 0, end - 1) + 1
        is_row = delimiter in text[first:end] or b'"' in text[first:end]
        if end - first > _FRAME_BYTES or (is_row and not _TOTALS.match(text, first)):
            break
        end = first
    return end


def _distinct(header: Sequence[str]) -> Iterator[str]:
    taken: set[str] = set()
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column{number}"
        while name in taken:
            name = f"{name}_{number}"
        taken.add(name)
        yield name
