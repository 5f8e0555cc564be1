"""The map of many records: what each field holds, then the odd records, whole and with their place."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import Any

from mcp_guard.clipping.kinds.records_columns import (
    LEAST_ALIKE,
    MISSING,
    Columns,
    columns_by_key,
    decoder_for,
    struct_columns,
)
from mcp_guard.clipping.kinds.records_fields import Field, Oddity, Room
from mcp_guard.wire import codec
from mcp_guard.wire.text import abridge_bytes

Find = Callable[[int, int], tuple[str, bytes, bool]]
"""From a record's index and the room for it: its place in words, its text, and whether that is all of it."""

_MOST_MISSES = 4
_MOST_ODD = 8
_FEW_RECORDS = 10
_MOST_BYTES = 6000
"""A longer map is not read."""
_LEAST_RECORD_BYTES = 96
_LEVEL_FIELDS = frozenset({"level", "levelname", "loglevel", "log.level", "lvl", "severity", "@l"})
_MESSAGE_FIELDS = frozenset({"msg", "message", "log", "event", "error", "err", "@m"})
_ERROR_LEVEL = re.compile(r"(?i)err|fatal|crit|panic|severe|emerg|alert|[56]0$")
_ERROR_WORDS = ("ERROR", "FATAL", "CRITICAL", "Traceback (", "panic:")
_ERROR_MESSAGE = re.compile("|".join(map(re.escape, _ERROR_WORDS)))
_MOST_ERRORS = 5000
_AN_ERROR = "an error"
_DIGITS = re.compile(r"\w*\d\w*")


class Profile:
    """Takes the records a run at a time, in order."""

    def __init__(self) -> None:
        self.count = 0
        self._root = Field("", 0, Room())
        self._errors: Counter[str] = Counter()
        """The error records of a log, by their message less its numbers."""
        self._first_errors: dict[str, int] = {}
        self._reports: list[Oddity] = []
        self._decode: Callable[[bytes], Any] | None = None
        self._misses = 0

    def add_json(self, run: bytes) -> None:
        """Add the values of a list or an object."""
        if self._decode is not None and self._misses < _MOST_MISSES:
            try:
                structs = _values(self._decode(run))
            except ValueError:
                self._misses += 1
            else:
                self.add_columns(struct_columns(structs), len(structs))
                return
        decoded = codec.loads(run)
        if len(decoded) >= LEAST_ALIKE and not self._misses:
            self._decode = decoder_for(_values(decoded), in_list=isinstance(decoded, list))
            self._misses += self._decode is None
        self.add(_values(decoded))

    def add(self, records: Sequence[Any]) -> None:
        if not records:
            return
        self._root.add(records, self.count.__add__)
        names = _log_fields(records[0]) if isinstance(records[0], dict) else ()
        if names and set(map(type, records)) == {dict}:
            self._add_errors(columns_by_key(records, names))
        self.count += len(records)

    def add_columns(self, columns: Columns, count: int) -> None:
        if count:
            self._root.add_columns(columns, count, self.count.__add__)
            self._add_errors({name: columns[name] for name in _log_fields(columns)})
            self.count += count

    def add_reports(self, places: list[int], count: float) -> None:
        """The first of about `count` records that report an error in any field. They are odd if few."""
        self._reports = [Oddity(count, _AN_ERROR, places)]

    def map(self, opening: str, find: Find, room: int) -> str:
        """At most `room` bytes, of which the first line is `opening`."""
        room = min(room, _MOST_BYTES) - len(opening.encode())
        if room < 0:
            return ""
        # The oddest record comes before the lesser fields, and those before the other odd records.
        oddest = sum(len(line.encode()) + 1 for line in self._odd_lines(find, room * 2 // 3, 1))
        fields = self._fields_line(room - oddest - 1)
        odd = self._odd_lines(find, room - len(fields.encode()) - bool(fields), _MOST_ODD)
        return "\n".join(filter(None, [opening, fields, *odd]))

    def _add_errors(self, columns: Columns) -> None:
        if not columns or self._errors.total() >= _MOST_ERRORS:
            return
        hits: set[int] = set()
        for name, (column, _) in columns.items():
            is_level = name.lower() in _LEVEL_FIELDS
            texts = column if set(map(type, column)) == {str} else [_text(value) for value in column]
            if is_level:
                levels = set(filter(_ERROR_LEVEL.match, set(texts)))
                hits.update(compress(range(len(texts)), map(levels.__contains__, texts)) if levels else ())
            elif any(map("".join(texts).__contains__, _ERROR_WORDS)):
                hits.update(compress(range(len(texts)), map(_ERROR_MESSAGE.search, texts)))
        for index in sorted(hits):
            pattern = _DIGITS.sub("", " ".join(_text(column[index])[:80] for column, _ in columns.values()))
            self._errors[pattern] += 1
            self._first_errors.setdefault(pattern, self.count + index)

    @cached_property
    def _odd(self) -> list[tuple[int, list[str]]]:
        """The odd records with their reasons. Each reason gets one record before any gets a second."""
        errors = sorted(self._errors, key=self._errors.__getitem__)[: _MOST_ODD - 2]
        oddities = [Oddity(0, _AN_ERROR, [self._first_errors[pattern]]) for pattern in errors]
        found = sorted(chain(self._reports, *(field.oddities() for field in self._root.walk())))
        oddities += (odd for odd in found if odd.weight <= max(_FEW_RECORDS, self.count / 100))
        turns = [(turn, rank, at) for rank, odd in enumerate(oddities) for turn, at in enumerate(odd.places)]
        chosen = list(dict.fromkeys(at for _, _, at in sorted(turns)))[:_MOST_ODD]
        return [
            (at, list(dict.fromkeys(odd.reason for odd in oddities if at in odd.places))) for at in chosen
        ]

    def _odd_lines(self, find: Find, room: int, most: int) -> Iterator[str]:
        for rank, (index, reasons) in enumerate(self._odd[:most]):
            why = abridge_bytes("; ".join(reasons[:3]), 160)
            words = len(f"Odd, at {find(index, _MOST_BYTES)[0]} ({why}), in part: ".encode())
            place, text, is_whole = find(index, max(_LEAST_RECORD_BYTES, room - words - 1))
            forms = [f"Odd, at {place} ({why})."]
            if is_whole or not rank:
                forms.insert(0, f"Odd, at {place} ({why}){'' if is_whole else ', in part'}: {text.decode()}")
            line = next((form for form in forms if len(form.encode()) < room), None)
            if line is None:
                return
            room -= len(line.encode()) + 1
            yield line

    def _fields_line(self, room: int) -> str:
        every = list(self._root.walk())
        fields = [field for field in every if not field.is_detail(self.count)]
        has_more = len(fields) < len(every) or any(field.has_more for field in fields)
        for briefly in (False, True):
            told = {field: field.describe(self.count, briefly=briefly) for field in fields}
            entries = {field: f"{field.name or 'each'}: {text}" for field, text in told.items() if text}
            line = f"Fields: {'; '.join(entries.values())}{'; and more' * has_more}."
            if len(line.encode()) <= room:
                return line if entries else ""
        room -= len("Fields: and more.")
        kept = set()
        for field in sorted(entries, key=lambda field: (not field.varies, field.depth)):
            if (size := len(entries[field].encode()) + 2) <= room:
                kept.add(field)
                room -= size
        return f"Fields: {''.join(f'{entries[f]}; ' for f in entries if f in kept)}and more." if kept else ""


def _values(decoded: list[Any] | dict[str, Any]) -> list[Any]:
    return decoded if isinstance(decoded, list) else list(decoded.values())


def _log_fields(names: Iterable[Any]) -> list[str]:
    return [
        name for name in names if str(name).lower() in _LEVEL_FIELDS or str(name).lower() in _MESSAGE_FIELDS
    ]


def _text(value: object) -> str:
    return "" if value is None or value is MISSING or isinstance(value, dict | list) else str(value)
