"""Several files in a row, each under its name. The map lists them, and those that could not be read."""

import re
from os.path import commonprefix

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
    return Outlined(outline, unread or error_lines(text, in_code=True), is_document=False)
