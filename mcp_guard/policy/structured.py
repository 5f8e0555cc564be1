"""Fit `structuredContent` into a budget, in step with `content` where it repeats a text block."""

from collections.abc import Collection
from dataclasses import dataclass

from mcp_guard.policy import utf8
from mcp_guard.policy.notice import Loss
from mcp_guard.policy.resume import in_structure
from mcp_guard.policy.shrink import Shrunk, shrink
from mcp_guard.policy.text import LEAST_PREVIEW_BYTES, Preview, TextCutter
from mcp_guard.policy.views import stand_in
from mcp_guard.wire import codec

_MIRROR = b'"%b"' % stand_in(0)
_PROBE_BYTES = 64


@dataclass(frozen=True, slots=True)
class CutStructure:
    json: bytes
    loss: Loss


class StructureCutter:
    def __init__(self, structured: bytes, budget: int, required: Collection[str]) -> None:
        self._structured = structured
        self._budget = budget
        self._required = required
        self._mirrored: Shrunk | None = None

    def cut_text(self, text: bytes, cutter: TextCutter, room: int) -> Preview:
        """Cut a text block, and if the structure repeats it, cut it so that it fits there too.

        One preview then stands in both views, and one next call is right for both.
        """
        preview = cutter.cut(room)
        skeleton = _replace_string(self._structured, text)
        if skeleton is None:
            return preview
        frame = shrink(skeleton, self._budget // 2, self._required)
        copies = frame.json.count(_MIRROR)
        if not copies:
            return preview
        quoted_room = (self._budget - len(frame.json)) // copies
        fitted = preview
        while len(quoted := codec.quote(fitted.text)) > quoted_room:
            room = min(room, len(fitted.text)) * quoted_room // len(quoted) - 1
            if room < LEAST_PREVIEW_BYTES:
                return preview
            fitted = cutter.cut(room)
        self._mirrored = Shrunk(frame.json.replace(_MIRROR, quoted), frame.cuts)
        return fitted

    def cut(self, text_loss: Loss | None) -> CutStructure:
        shrunk = self._mirrored
        if shrunk is None or text_loss is None:
            shrunk = shrink(self._structured, self._budget, self._required)
            lost = len(self._structured) - len(shrunk.json)
            return CutStructure(shrunk.json, Loss(lost, in_structure(self._structured, shrunk.cuts), shrunk))
        if not shrunk.cuts:
            return CutStructure(shrunk.json, text_loss)
        lost = sum(cut.lost_bytes for cut in shrunk.cuts)
        first, also = text_loss.resume, in_structure(self._structured, shrunk.cuts)
        if lost > text_loss.cut_bytes:
            first, also = also, first
        return CutStructure(shrunk.json, Loss(lost + text_loss.cut_bytes, first, shrunk, also=also))


def _replace_string(document: bytes, text: bytes) -> bytes | None:
    """Put the stand-in for each string value that equals `text`, or give None if there is none."""
    # Searching for all of a huge text would cost more than the rest of the clip.
    probe = codec.quote(text[: utf8.floor(text, _PROBE_BYTES)])[:-1]
    literal = b""
    pieces = []
    copied = searched = 0
    while (start := document.find(probe, searched)) >= 0:
        literal = literal or codec.quote(text)
        end = start + len(literal)
        is_value = document[start - 1 : start] in b":[," and document[end : end + 1] != b":"
        if is_value and document.startswith(literal, start):
            pieces.append(document[copied:start])
            copied = searched = end
        else:
            searched = start + 1
    return _MIRROR.join([*pieces, document[copied:]]) if pieces else None
