"""Several files in a row, each under its name. The map lists them, and what failed in any of them."""

import re
from collections.abc import Iterator
from functools import partial
from os.path import commonprefix

from mcp_guard.clipping.kinds import read_kind
from mcp_guard.clipping.kinds.lines import line_end
from mcp_guard.clipping.kinds.outline import (
    Outline,
    Outlined,
    bounded,
    error_lines,
    label,
    line_starts,
    sample,
)
from mcp_guard.clipping.kinds.preview import Cutter
from mcp_guard.wire.text import text_start

_PATH = rb"(?:(?:[A-Za-z]:)?(?=[^\n:]{0,400}?[/\\.]\w)[^\s:#][^\n:]{0,400}+|[A-Z][a-z]+file|[A-Z]{4,20})"
_RULE = rb"={16,100}\r?\n"
# What stands between two files, and the line that names one. The first file needs no separator.
_STYLES = [
    (rb"---\r?\n", rb"(%b):\r?\n|([^\n]{1,400}?): Error - " % _PATH),
    (b"", rb"==> ([^\n]{1,400}) <==\r?\n"),
    (b"", rb"(?:---|===) ((?=\S{0,400}[/.]\w)\S{1,400}) (?:---|===)\r?\n"),
    (b"", rb"%b(?:File|FILE): ([^\r\n]{1,400})" % _RULE),
    (b"", rb"<file (?:path|name)=\"([^\"\n]{1,400})\""),
]
_PATTERNS = [(re.compile(b"\n%b(?:%b)" % style), re.compile(style[1]), bool(style[0])) for style in _STYLES]
_AFTER_A_FILE = re.compile(rb"\n(?:---|</file>)\s*\Z")
_FEW_FILES = 16
_ERRORS_A_FILE = 3


def read(text: bytes) -> Cutter | None:
    opening = sample(text, 0, 1024)
    style = next((style for style in _PATTERNS if style[1].match(opening)), None)
    if style is None:
        return None
    next_file, naming, has_separator = style
    starts, stop = bounded(line_starts(next_file, text), text)
    if has_separator:
        starts = [text_start(text), *(text.index(b"\n", start) + 1 for start in starts)]
    headers = [match for start in starts if (match := naming.match(text, start))]
    if len(headers) < 2:
        return None
    paths = [label(match[1] or match[2], 400) for match in headers]
    shared = commonprefix(paths)  # noqa: RUF071 (it is cut back to a folder, of any system's paths)
    folder = shared[: max(shared.rfind("/"), shared.rfind("\\")) + 1]

    def names(index: int) -> tuple[str, str]:
        name = paths[index][len(folder) :] + " (not read)" * (headers[index].lastindex == 2)
        return name, name

    title = f"Files in {folder}" if folder else "Files"
    outline = Outline(text, title, [match.start() for match in headers], [0] * len(headers), names, stop)
    unread = [match.start() for match in headers if match.lastindex == 2]
    return Outlined(
        outline, unread or _errors(outline), is_document=False, inner=partial(_each_file, outline)
    )


def _each_file(outline: Outline) -> Iterator[tuple[int, Cutter | None]]:
    """Where each file's own text starts, and its cutter."""
    text = outline.text
    for start, end in map(outline.span, range(len(outline.starts))):
        start = line_end(text, start)
        after = _AFTER_A_FILE.search(text, max(start, end - 32), end)
        yield start, read_kind(text[start : after.start() + 1 if after else end])


def _errors(outline: Outline) -> list[int]:
    """Of a few files, those that each one's kind finds, so that a log's failure is told from a quoted one."""
    if len(outline.starts) > _FEW_FILES:
        return error_lines(outline.text, in_code=True)
    found = ((start, getattr(cutter, "errors", ())) for start, cutter in _each_file(outline))
    return sorted(start + error for start, errors in found for error in errors[:_ERRORS_A_FILE])
