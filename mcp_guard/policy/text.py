"""Cut one text by its own kind: JSON as JSON, and anything else at a line or a character."""

import codecs
import re
from dataclasses import dataclass

from mcp_guard.policy import utf8
from mcp_guard.policy.marks import mark
from mcp_guard.policy.resume import Resume, by_jq, jq_can_read
from mcp_guard.policy.shrink import Shrunk, shrink
from mcp_guard.wire import codec

LEAST_PREVIEW_BYTES = 128
"""Less room than this shows nothing worth reading."""

_OPENS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*[\[{]")
_UNSEEN_BYTES = 80
_NEAR_BYTES = 2048


@dataclass(frozen=True, slots=True)
class Preview:
    text: bytes
    """What is shown, with its marks."""
    cut_bytes: int
    prefix_bytes: int = 0
    """How much of plain text is shown from its start."""
    shrunk: Shrunk | None = None
    """Set if the text is JSON."""
    suits_jq: bool = False
    unseen: bytes = b""
    """The start of what was cut from plain text."""

    def resume(self, offset: int, part: int | None) -> Resume:
        """For a text that starts at `offset` in what is stored."""
        program = by_jq(self.shrunk.cuts, part) if self.shrunk is not None and self.suits_jq else None
        return program or {"offset": offset + self.prefix_bytes}

    @property
    def ends_in_mark(self) -> bool:
        return self.text.endswith(mark(self.cut_bytes))

    @property
    def before_notice(self) -> bytes:
        """The text where the notice follows at once, and so stands for a mark at the end."""
        return self.text.removesuffix(mark(self.cut_bytes))


def opens_as_json(text: bytes) -> bool:
    return _OPENS_AS_JSON.match(text) is not None


class TextCutter:
    def __init__(self, text: bytes, keep: str) -> None:
        self._text = text
        self._keep = keep
        self._json = text.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n") if opens_as_json(text) else None

    def cut(self, budget: int) -> Preview:
        """`budget` is less than the text's size, and enough for a mark."""
        if self._json is not None:
            try:
                shrunk = shrink(self._json, budget)
            except codec.UNREADABLE:  # it only looks like JSON
                self._json = None
            else:
                suits_jq = not shrunk.too_deep and jq_can_read(self._json)
                return Preview(shrunk.json, len(self._text) - len(shrunk.json), 0, shrunk, suits_jq)
        room = budget - len(mark(len(self._text)))
        tail_room = {"head": 0, "ends": room // 4, "tail": room}[self._keep]
        end, start = self._prefix_end(room - tail_room), self._suffix_start(tail_room)
        shown = self._text[:end] + mark(start - end) + self._text[start:]
        return Preview(shown, start - end, end, unseen=self._text[end : end + _UNSEEN_BYTES])

    def _prefix_end(self, room: int) -> int:
        line_end = self._text.rfind(b"\n", room - _near(room), room)
        return line_end + 1 if line_end >= 0 else utf8.floor(self._text, room)

    def _suffix_start(self, room: int) -> int:
        start = len(self._text) - room
        # The suffix opens with the line end, which puts the mark on a line of its own.
        line_end = self._text.find(b"\n", start, start + _near(room))
        return line_end if line_end >= 0 else utf8.ceiling(self._text, start)


def _near(room: int) -> int:
    return min(_NEAR_BYTES, room // 4)
