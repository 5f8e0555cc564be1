"""What the kinds of document share: an outline of their parts, fitted into the map.

A part opens at a line, and runs until the next part of its own level or an upper one. The map
gives each as the arguments that retrieve it:

    Headings, as line-end_line:
    12-80 ## Install

Parts are weighed in lines, so that CRLF and a BOM change nothing in the map.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from operator import sub
from typing import NamedTuple

from mcp_guard.clipping.kinds.lines import Selection, compile_bytes, line_end, line_numbers
from mcp_guard.clipping.kinds.preview import Cutter, Preview, prefix_end
from mcp_guard.wire.text import abridge_bytes, text_start

MOST_ERRORS = 50

_MOST_MAP_BYTES = 16_384
_GAP_BYTES = len("\n[mcp-guard: 1000000000 bytes cut] line 1000000000:\n")
_SHORT_END_BYTES = 2048
_LEAST_END_BYTES = 100
_NEAR_LINES, _NEAR_BYTES = 20, 1000
"""A part that ends this close to the next one listed needs no end of its own."""

_CONTROLS = dict.fromkeys([*range(32), 127, 0xFEFF], " ")
_OUTPUT = re.compile(
    rb"(?m)\x1b\[|^(?:[=_-]{3,} \w.* [=_-]{3,}\r?$|\$ |> \S+@\d|=== RUN|TAP version|(?:not )?ok \d"
    rb"|\W{0,5}(?:FAIL|PASS|ERROR)(?:ED)?\b|Traceback \(|\w*Error: |\[?[\d/T -]{0,11}\d\d:\d\d:\d\d"
    rb"|\[?(?:INFO|WARN|WARNING)[]: ]|[Rr]unning \d+ test)"
)
_REPORT = (
    rb"\n(?:(?:[\w.]*(?:Error|Exception)|ERROR|FATAL|error|fatal|panic)(?:\[\w+\])?: +\w.*[^;,{(\s]\r?$"
    rb"|Traceback \(most recent call last\)"
    rb"|[^\s#*\"'].*: (?:Error - |(?:No such file or directory|Permission denied|Is a directory)\r?$))"
)
_MENTION = (
    rb"\b(?:ERROR|FATAL|FAILED)\b|(?:Error|Exception|\berror|\bfatal): +[^\s{\[]"
    rb"|\bFailed to |\[error opening dir\]|<(?:failure|error)[ >]"
)


def sample(text: bytes, start: int, size: int) -> bytes:
    """Some whole lines from `start` on, without a BOM or carriage returns."""
    start = text.find(b"\n", start, start + size) + 1 or start if start > 0 else text_start(text)
    end = start + size
    if end < len(text):
        end = text.rfind(b"\n", start, end) + 1 or end
    return text[start:end].replace(b"\r", b"")


def is_output(lines: bytes) -> bool:
    """Whether these lines come from a build or a test run, which may go on to quote any document."""
    return _OUTPUT.search(lines) is not None


def line_starts(pattern: re.Pattern[bytes], text: bytes) -> Iterator[int]:
    """The offset of each line that matches. The pattern opens with a line end, which is found fast."""
    first = text_start(text)
    if pattern.match(b"\n" + text[first : first + 4096]):
        yield first
    for match in pattern.finditer(text):
        yield match.start() + 1


def line_at(text: bytes, start: int, most: int = 400) -> bytes:
    return text[start : start + most].partition(b"\n")[0].rstrip(b"\r")


def most_parts(text: bytes) -> int:
    """How many candidates are looked at one by one, which bounds the time for any shape of text."""
    return 4000 * (1 + len(text) // 4_000_000)


def bounded(starts: Iterable[int], text: bytes) -> tuple[list[int], int | None]:
    """The first offsets, and the one at which the search stopped if it did not reach the end."""
    most = most_parts(text)
    found = list(islice(starts, most + 1))
    return found[:most], found[most] if len(found) > most else None


def label(words: bytes, most_bytes: int = 80) -> str:
    """The server's words as one short line of the map."""
    line = words.decode(errors="ignore")
    return abridge_bytes(
        " ".join((line if line.isprintable() else line.translate(_CONTROLS)).split()), most_bytes
    )


def size(rows: Iterable[str]) -> int:
    """The bytes that rows take in the map, with a line end each."""
    return len("\n".join([*rows, ""]).encode())


class _Section(NamedTuple):
    start: int
    end: int | None
    """The first line (or offset) past it. None if the search stopped before that."""
    name: str
    short_name: str


@dataclass(frozen=True)
class Outline:
    """The parts of one text, by their offsets in rising order."""

    text: bytes
    title: str
    starts: Sequence[int]
    levels: Sequence[int]
    """Lower is further out. Only their order matters."""
    names: Callable[[int], tuple[str, str]]
    """The full and the short name of the part with this index."""
    stop: int | None = None
    """Where the search for parts stopped, if before the end."""
    upper_first: bool = True
    """Which are listed when not all fit: the upper levels, or else the longest parts."""
    by_offset: bool = False
    last_line: Callable[[int, int], int] | None = None
    """Given a part's offset and the next one's, an offset in its last line, which may be well before."""
    first_line: Callable[[int], int] | None = None
    """Given a part's offset, that of the lines above it which belong to it, such as its comment."""

    def span(self, index: int) -> tuple[int, int]:
        """Where a part starts and ends."""
        start, end = self.starts[index], self._limit(index)
        if self.last_line is not None:
            end = line_end(self.text, self.last_line(start, end))
        return start if self.first_line is None else self.first_line(start), end

    def within(self, index: int) -> range:
        """The parts that this one encloses."""
        return range(index + 1, self._successors[index])

    def map(self, room: int) -> str:
        """The fullest list that fits, or nothing."""
        count = len(self.starts)
        heading = f"{self.title}, as {'offset+limit' if self.by_offset else 'line-end_line'}"
        parts: dict[int, _Section] = {}
        spent = len(heading)
        for index in self._ranked:
            part = parts[index] = self._part(index)
            if (spent := spent + len(part.short_name) + len(str(part.start)) + 2) > room:
                break
        if len(parts) == count > 0:
            ordered = sorted(parts.values())
            for names in ([part.name for part in ordered], [part.short_name for part in ordered]):
                rows = [f"{self._place(part)} {name}" for part, name in zip(ordered, names, strict=True)]
                if size(rows := [f"{heading}:", *rows, *self._unlisted(count)]) <= room:
                    return "\n".join(rows)
        ranked = list(parts.values())
        while ranked:
            ordered = sorted(ranked)
            next_starts = [*(part.start for part in ordered[1:]), self._places[-1]]
            places = map(self._place, ordered, next_starts)
            rows = [f"{place} {part.short_name}" for place, part in zip(places, ordered, strict=True)]
            rows = [f"{heading} (a lone number runs to the next):", *rows, *self._unlisted(len(ranked))]
            if (used := size(rows)) <= room:
                return "\n".join(rows)
            del ranked[-max(1, (used - room) * len(ranked) // used) :]
        return ""

    @cached_property
    def _places(self) -> list[int]:
        """The line (or offset) of each part, and then the first that was not searched."""
        text, starts = self.text, self.starts
        if self.by_offset:
            return [*starts, self.stop or len(text)]
        places = line_numbers(text, [*starts, self.stop or len(text) - 1])
        places[-1] += self.stop is None
        return places

    @cached_property
    def _successors(self) -> list[int]:
        """For each part, the index of the next that it does not enclose."""
        levels = self.levels
        successors, enclosing = [len(levels)] * len(levels), list[int]()
        for index, level in enumerate(levels):
            while enclosing and levels[enclosing[-1]] >= level:
                successors[enclosing.pop()] = index
            enclosing.append(index)
        return successors

    @cached_property
    def _ranked(self) -> list[int]:
        if not self.starts:
            return []
        lengths = list(map(sub, map(self._places.__getitem__, self._successors), self._places))
        ranked = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        return sorted(ranked, key=self.levels.__getitem__) if self.upper_first else ranked

    def _limit(self, index: int) -> int:
        """Where the next part starts that this one does not enclose, or else the text ends."""
        successor = self._successors[index]
        return self.starts[successor] if successor < len(self.starts) else len(self.text)

    def _part(self, index: int) -> _Section:
        successor = self._successors[index]
        is_last = successor == len(self.starts)
        end = None if is_last and self.stop is not None else self._places[successor]
        if end is not None and self.last_line is not None:
            limit = self._limit(index)
            end -= self.text.count(b"\n", self.last_line(self.starts[index], limit), limit - 1)
        return _Section(self._places[index], end, *self.names(index))

    def _place(self, part: _Section, next_start: int | None = None) -> str:
        joint, near = ("+", _NEAR_BYTES) if self.by_offset else ("-", _NEAR_LINES)
        if part.end is None:
            return f"{part.start}{joint}?"
        if next_start is not None and 0 <= next_start - part.end <= near:
            return str(part.start)
        return f"{part.start}{joint}{part.end - part.start if self.by_offset else part.end - 1}"

    def _unlisted(self, listed: int) -> Iterator[str]:
        if more := len(self.starts) - listed:
            yield f'Not listed: {more} more {self.title.lower()}. "section":"NAME" reads any by name.'
        if self.stop is not None:
            unit = "offset" if self.by_offset else "line"
            yield f"Not searched from {unit} {self._places[-1]} on: use grep."


def error_lines(text: bytes, *, in_code: bool) -> list[int]:
    """The offsets of the first lines that report an error. In code, which names many, few count."""
    pattern = compile_bytes(b"(?m)" + (_REPORT if in_code else b"%b|%b" % (_REPORT, _MENTION)))
    found: list[int] = []
    position = 0
    while len(found) <= MOST_ERRORS and position >= 0 and (match := pattern.search(text, position)):
        inside = match.start() + 1
        near = max(text_start(text), inside - 120)  # of a long line, the words around the report
        found.append(text.rfind(b"\n", near, inside) + 1 or near)
        position = text.find(b"\n", inside)
    return found


class Outlined:
    """Shows an exact prefix and a short end. The map has the lines that report errors, then the outline."""

    def __init__(
        self,
        outline: Outline,
        errors: Sequence[int] = (),
        *,
        is_document: bool,
        inner: Callable[[], Iterable[tuple[int, Cutter | None]]] = tuple,
    ) -> None:
        """`inner` gives the parts that are texts with a kind of their own, each after its offset."""
        self.is_document, self.inner = is_document, inner
        self._text, self.outline, self.errors = outline.text, outline, errors

    def cut(self, budget: int) -> Preview:
        room = min(budget // 2, _MOST_MAP_BYTES)
        errors = self._error_rows(room // 2 if self.outline.starts else room)
        drawn = "\n".join([*errors, self.outline.map(room - size(errors))]).rstrip("\n")
        selection = Selection(self._text, budget - len(drawn.encode()))
        return selection.preview({"offset": self._select(selection)}, drawn)

    def _select(self, selection: Selection) -> int:
        """Spend the selection's room, and give the offset from which to read on."""
        if (end_bytes := min(selection.room // 8, _SHORT_END_BYTES)) >= _LEAST_END_BYTES:
            selection.take_suffix(end_bytes)
        return selection.take_prefix(selection.room)

    def _error_rows(self, room: int) -> list[str]:
        text, errors = self._text, self.errors
        lines = line_numbers(text, errors)
        for width in (300, 160, 100):
            rows = [
                f"{line} {label(line_at(text, at), width)}" for line, at in zip(lines, errors, strict=True)
            ]
            if len(rows) <= MOST_ERRORS and size(whole := ["Errors, by line:", *rows]) <= room:
                return whole if rows else []
        title = "The first errors, by line (grep finds the rest):"
        fitting = sum(len(title) + 1 + used <= room for used in accumulate(size([row]) for row in rows))
        return [title, *rows[: min(fitting, MOST_ERRORS)]] if fitting else []


class OpeningContent(Outlined):
    """Shows the first stretches that are worth reading, which `content` gives in order."""

    def __init__(
        self, outline: Outline, content: Callable[[], Iterable[tuple[int, int]]], *, is_document: bool
    ) -> None:
        super().__init__(outline, is_document=is_document)
        self._content = content

    def _select(self, selection: Selection) -> int:
        shown_end = 0
        for start, end in self._content():
            if not selection.take(start, end):
                shown_end = take_start_of(selection, self._text, start, end, selection.room)
                break
            shown_end = end
        if not selection.stretches:
            return selection.take_prefix(selection.room)
        # After the last of the content, what is left to read is in the first gap.
        first_start, first_end = selection.stretches[0]
        return shown_end if shown_end < len(self._text) else 0 if first_start else first_end


def take_start_of(selection: Selection, text: bytes, start: int, end: int, most: int) -> int:
    """Show up to `most` bytes from `start`, to a line end if one is near, and say where they end."""
    most = min(most, selection.room - _GAP_BYTES, end - start)
    if most <= 0:
        return start
    if most < end - start:
        end = start + prefix_end(text[start : start + most + 1], most)
    return end if selection.take(start, end) else start
