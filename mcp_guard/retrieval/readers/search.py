"""Find the matches of a pattern in a part, with RE2, a piece at a time. No match spans lines.

RE2 takes time in proportion to the text, and releases the GIL. But a large pattern can be slow
for each byte, and one that looks far ahead is slow for each match, so there is a deadline too.
"""

import time
from collections.abc import Iterator
from typing import Any

import re2

from mcp_guard.retrieval import RetrievalError
from mcp_guard.retrieval.readers.part import PIECE_BYTES, Part
from mcp_guard.wire.text import utf8_ceiling, utf8_floor

SEARCH_SECONDS = 5.0
MAX_PATTERN_BYTES = 4096

_MAX_INSTRUCTIONS = 20_000
_OVERLAP_BYTES = PIECE_BYTES // 8
"""In a line longer than a piece, a match of up to this size is found wherever the pieces meet."""


class OutOfTime(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset
        """Every match that starts before this was found."""


def find_matches(part: Part, pattern: str, position: int) -> Iterator[tuple[int, int]]:
    """The start and end of each match from `position` on."""
    regex = _compile(pattern)
    deadline = time.monotonic() + SEARCH_SECONDS
    previous_end = -1
    while position <= part.size:
        base = max(0, position - 1)  # ^ and \b look at the byte before
        data = part.read(base, base + PIECE_BYTES)
        end, next_piece = _bounds(data, is_last=base + len(data) == part.size)
        # RE2's $ knows only \n. The stand-in keeps every offset, but adds an empty line to be skipped.
        searched = data.replace(b"\r\n", b"\n\n") if b"\r" in data and r"\r" not in pattern else data
        while position - base < next_piece:
            found = regex.search(searched, position - base, end)
            start, stop = found.span() if found else (next_piece, next_piece)
            if start >= next_piece:
                position = base + next_piece
            elif start < stop:
                yield base + start, base + stop
                position = previous_end = base + stop
            else:
                if base + start != previous_end and data[max(0, start - 1) : start + 1] != b"\r\n":
                    yield base + start, base + start
                position = base + max(start + 1, utf8_ceiling(data, start + 1))
            if position < part.size and time.monotonic() > deadline:
                raise OutOfTime(position)
        if position == part.size and data[-1:] in (b"", b"\n"):
            return  # no line starts here


def _bounds(data: bytes, *, is_last: bool) -> tuple[int, int]:
    """How far to search a piece, and from where on a match is left for the next piece to find."""
    if is_last:
        return len(data), len(data) + (data[-1:] not in (b"", b"\n"))
    newline = data.rfind(b"\n", len(data) // 2)
    if newline >= 0:
        return newline, newline + 1
    end = utf8_floor(data, len(data) - 1)
    return end, utf8_floor(data, end - _OVERLAP_BYTES)


def _compile(pattern: str) -> Any:
    source = pattern.encode()
    if len(source) > MAX_PATTERN_BYTES:
        raise RetrievalError(f"The grep pattern is over {MAX_PATTERN_BYTES} bytes. Use a shorter one.")
    options = re2.Options()
    options.never_nl = options.never_capture = True
    options.log_errors = False
    try:
        regex = re2.compile(b"(?m)" + source, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "", 1)[:200]
        raise RetrievalError(
            f"Bad grep pattern ({cause}). Use RE2 syntax: no lookaround or backreferences, "
            "and a backslash before a literal ( [ { . * + ? or |."
        ) from None
    re2.purge()  # its cache would hold on to megabytes for each pattern
    if regex.programsize > _MAX_INSTRUCTIONS:
        raise RetrievalError("The grep pattern is too complex. Use smaller counts in {}, or fewer of them.")
    return regex
