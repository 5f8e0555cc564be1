"""Text that is not analysed: its head, its tail or both ends, cut at a line or a character."""

from mcp_guard.clipping.kinds.preview import Preview
from mcp_guard.wire.text import mark, utf8_ceiling, utf8_floor

_NEAR_BYTES = 2048


class PlainText:
    is_document = False

    def __init__(self, text: bytes, keep: str) -> None:
        self._text = text
        self._keep = keep

    def cut(self, budget: int) -> Preview:
        text = self._text
        room = budget - len(mark(len(text)))
        tail_room = {"head": 0, "ends": room // 4, "tail": room}[self._keep]
        end, start = prefix_end(text, room - tail_room), suffix_start(text, tail_room)
        return Preview(text[:end] + mark(start - end) + text[start:], start - end, {"offset": end})


def prefix_end(text: bytes, room: int) -> int:
    """Where a prefix of at most `room` bytes ends: after a line end if one is near."""
    line_end = text.rfind(b"\n", room - _near(room), room)
    return line_end + 1 if line_end >= 0 else utf8_floor(text, room)


def suffix_start(text: bytes, room: int) -> int:
    """Where such a suffix starts: at a line end, which puts the mark on a line of its own."""
    start = len(text) - room
    line_end = text.find(b"\n", start, start + _near(room))
    return line_end if line_end >= 0 else utf8_ceiling(text, start)


def _near(room: int) -> int:
    return min(_NEAR_BYTES, room // 4)
