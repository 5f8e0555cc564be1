"""Read a part from a byte or a line on. A page never starts or ends inside a character."""

from contextlib import suppress
from typing import NamedTuple

from mcp_guard.retrieval import RetrievalError
from mcp_guard.retrieval.readers.part import PIECE_BYTES, Part


class Page(NamedTuple):
    data: str
    summary: str
    """What was shown, in a few words."""
    next_offset: int | None
    total_bytes: int
    start: int | None = None
    """Where `data` stands in the part, if it is a stretch of it."""


def read_page(part: Part, start: int, end: int, limit: int, *, whole_lines: bool) -> Page:
    """The first page of a range."""
    stop = min(end, max(part.floor(start + limit), part.ceiling(start + 1)))
    data = b"".join(part.read(at, min(at + PIECE_BYTES, stop)) for at in range(start, stop, PIECE_BYTES))
    if whole_lines and stop < end and b"\n" in data:
        data = data[: data.rindex(b"\n") + 1]
        stop = start + len(data)
    return Page(
        data.decode(), f"bytes {start}-{stop} of {part.size}", stop if stop < end else None, part.size, start
    )


def find_range(part: Part, offset: int | None, line: int | None, end_line: int | None) -> tuple[int, int]:
    """An `end_line` past the last line means the last."""
    start, end = _find_start(part, offset, line), part.size
    if end_line is not None:
        with suppress(RetrievalError):
            end = min(part.line_end(_find_start(part, None, end_line)) + 1, part.size)
    if end <= start < part.size:
        raise RetrievalError(
            '"end_line" comes before the start. It is the last line to show, and not a count.'
        )
    return start, max(start, end)


def _find_start(part: Part, offset: int | None, line: int | None) -> int:
    """The byte at which to start. Counting back past the start gives the start, as `tail` does."""
    if line is not None:
        return _line_from_start(part, line) if line > 0 else _line_from_end(part, -line)
    if offset is None:
        return 0
    if offset > part.size:
        raise RetrievalError(
            f"Offset {offset} is past the end: there are {part.size} bytes. "
            "Use a smaller one, or a negative one to count from the end."
        )
    if offset < 0:
        return min(part.ceiling(part.size + offset), part.floor(part.size - 1))
    return part.floor(offset)


def _line_from_start(part: Part, line: int) -> int:
    if line == 1:
        return 0
    passed = 0
    last_byte = part.size - 1  # a newline there starts no line
    for start in range(0, last_byte, PIECE_BYTES):
        end = min(start + PIECE_BYTES, last_byte)
        count = part.newlines(start, end)
        if passed + count >= line - 1:
            return end - len(part.read(start, end).split(b"\n", line - 1 - passed)[-1])
        passed += count
    raise RetrievalError(
        f"Line {line} is past the end: the last is line {passed + 1}. "
        "Use a smaller one, or a negative one to count from the end."
    )


def _line_from_end(part: Part, lines: int) -> int:
    for end in range(part.size - 1, 0, -PIECE_BYTES):
        start = max(0, end - PIECE_BYTES)
        count = part.newlines(start, end)
        if count >= lines:
            return start + len(part.read(start, end).rsplit(b"\n", lines)[0]) + 1
        lines -= count
    return 0
