"""A JSON object or list: it is shrunk as JSON, and its map is its shape."""

import codecs
import re
from collections.abc import Collection

from mcp_guard.clipping.kinds.json_resume import beside, by_jq, jq_can_read
from mcp_guard.clipping.kinds.plain import PlainText
from mcp_guard.clipping.kinds.preview import Cutter, Excerpt, Preview
from mcp_guard.clipping.kinds.sketch import sketches
from mcp_guard.clipping.shrink import Shrunk, describe_cuts, shrink
from mcp_guard.wire import codec

_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*[\[{]")
_MAP_BYTES = 400


def read(text: bytes) -> Cutter | None:
    return read_plainly(text, "ends")


def read_plainly(text: bytes, keep: str) -> Cutter | None:
    """The cutter for `head`, `tail` and `ends`, which looks at no more than it shows."""
    if not _OPENS_AS_JSON.match(text):
        return None
    return _Json(text, text.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n"), keep, ())


def read_structure(value: bytes, keep: str, required: Collection[str]) -> Cutter:
    """The cutter for any JSON value that is known to be valid. The keys in `required` are the last to go."""
    return _Json(value, value, keep, required)


class _Json:
    is_document = False

    def __init__(self, text: bytes, document: bytes, keep: str, required: Collection[str]) -> None:
        self._text, self._document, self._keep, self._required = text, document, keep, required

    def cut(self, budget: int) -> Preview:
        map_bytes = min(_MAP_BYTES, budget // 3)
        try:
            shrunk = shrink(self._document, budget - map_bytes, self._required)
        except codec.UNREADABLE:  # it only looks like JSON
            return PlainText(self._text, self._keep).cut(budget)
        suits_jq = not shrunk.too_deep and jq_can_read(self._document)
        resume = (suits_jq and by_jq(shrunk.cuts)) or {"offset": 0}
        return Preview(
            shrunk.json,
            len(self._text) - len(shrunk.json),
            resume,
            _map(shrunk, map_bytes) if shrunk.cuts else "",
            beside(resume, shrunk.cuts),
            [Excerpt(cut.prefix, cut.lost_bytes) for cut in shrunk.cuts if cut.prefix],
            is_whole=not shrunk.cuts,
        )


def _map(shrunk: Shrunk, room: int) -> str:
    sentences = [
        [f"Shown: {describe_cuts(shrunk.cuts, most)}." for most in (3, 1)],
        [f"Shape: {sketch}" for sketch in sketches(shrunk)],
    ]
    text = ""
    for forms in sentences:
        longer = (f"{text} {form}".lstrip() for form in forms)
        text = next((candidate for candidate in longer if len(candidate.encode()) <= room), text)
    return text
