"""Spend a budget on stretches of a text. Every kind that shows lines does it this way.

A kind offers stretches in order of worth, and those that fit are shown in the text's own order.
Each gap gets the mark and, where a new line follows, that line's number:

    [mcp-guard: 52114 bytes cut] line 1207:
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from mcp_guard.clipping.kinds.plain import prefix_end, suffix_start
from mcp_guard.clipping.kinds.preview import Preview, Resume
from mcp_guard.wire.text import mark


class Selection:
    def __init__(self, text: bytes, budget: int) -> None:
        self._text = text
        self._gap_bytes = len(_gap(len(text), len(text) + 1, after_line_end=False))
        self._starts: list[int] = []
        self._ends: list[int] = []
        self.room = budget - self._gap_bytes
        """What is left, with enough set aside for the longest mark in each gap."""

    @property
    def stretches(self) -> list[tuple[int, int]]:
        return list(zip(self._starts, self._ends, strict=True))

    def shows(self, offset: int) -> bool:
        index = bisect_right(self._starts, offset)
        return index > 0 and offset < self._ends[index - 1]

    def take(self, start: int, end: int) -> bool:
        """Show these bytes too, if all of them fit. Both offsets fall between characters."""
        if start >= end:
            return True
        first, last = bisect_left(self._ends, start), bisect_right(self._starts, end)
        joined = list(zip(self._starts[first:last], self._ends[first:last], strict=True))
        if joined:
            start, end = min(start, joined[0][0]), max(end, joined[-1][1])
        cost = self._cost(start, end) - sum(self._cost(*stretch) for stretch in joined)
        if cost > self.room:
            return False
        self.room -= cost
        self._starts[first:last], self._ends[first:last] = [start], [end]
        return True

    def take_prefix(self, most: int) -> int:
        """Show up to `most` bytes from the start, and say where they end."""
        end = prefix_end(self._text, max(0, min(most, self.room)))
        self.take(0, end)
        return end

    def take_suffix(self, most: int) -> None:
        start = suffix_start(self._text, max(0, min(most, self.room, len(self._text))))
        self.take(start + self._text.startswith(b"\n", start), len(self._text))

    def preview(self, resume: Resume, map: str = "") -> Preview:
        text, pieces = self._text, []
        shown_end = cut_bytes = 0
        line = 1
        for start, end in self.stretches:
            if 0 < shown_end < start and text[shown_end - 1] != ord("\n") == text[shown_end]:
                pieces.append(b"\n")  # the line's own end, so that a mark need not bring one
                line, shown_end = line + 1, shown_end + 1
            if start > shown_end:
                passed = text.count(b"\n", shown_end, start)
                line += passed
                fresh = shown_end == 0 or text[shown_end - 1] == ord("\n")
                gap = start - shown_end
                pieces.append(_gap(gap, line, after_line_end=fresh) if passed else mark(gap))
            pieces.append(text[start:end])
            cut_bytes += start - shown_end
            line, shown_end = line + text.count(b"\n", start, end), end
        if shown_end < len(text):
            pieces.append(mark(len(text) - shown_end))
        return Preview(b"".join(pieces), cut_bytes + len(text) - shown_end, resume, map)

    def _cost(self, start: int, end: int) -> int:
        """A stretch splits a gap in two, unless it reaches an end of the text."""
        return end - start + self._gap_bytes * (1 - (start == 0) - (end == len(self._text)))


def line_numbers(text: bytes, offsets: Iterable[int]) -> list[int]:
    """The line of each offset, from 1. The offsets rise, so the text is scanned once."""
    numbers, line, counted = [], 1, 0
    for offset in offsets:
        line, counted = line + text.count(b"\n", counted, offset), offset
        numbers.append(line)
    return numbers


def _gap(cut_bytes: int, next_line: int, *, after_line_end: bool) -> bytes:
    return b"%b%b line %d:\n" % (b"" if after_line_end else b"\n", mark(cut_bytes), next_line)
