"""Catch a shortened text on its way into a state-changing call. This is a net, not a proof.

White space is ignored, as a model indents JSON anew when it writes it back.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcp_guard.policy.marks import MARK
from mcp_guard.policy.shrink import Shrunk
from mcp_guard.wire import codec

REMEMBERED_PREVIEWS = 256
_PROBE_BYTES = 40
_EDITED_LINE_BYTES = 256
_LEAST_BYTES = 3 * _PROBE_BYTES
_WHITE_SPACE = b" \t\r\n"


class Fingerprint(NamedTuple):
    start: bytes
    middle: bytes
    end: bytes
    unseen: bytes
    """The start of what was cut, where that is known."""
    size: int
    too_large: int
    """From this size on, a text is nearer to the original than to its preview."""

    def matches(self, text: bytes) -> bool:
        if not 0.75 * self.size <= len(text) < self.too_large:
            return False
        starts, ends = text.startswith(self.start), text.endswith(self.end)
        if starts and ends:
            return True
        if self.middle not in text:
            return False
        if (starts or ends) and abs(
            len(text) - self.size
        ) <= _EDITED_LINE_BYTES:  # the first or last line changed
            return True
        # Lines were added at an end, and are not just more of the original.
        return self.start in text and self.end in text and self.unseen not in text


def fingerprints(
    shown: bytes, cut_bytes: int, shrunk: Shrunk | None, unseen: bytes = b""
) -> list[Fingerprint]:
    """Of a preview and, for JSON, of the longest strings that were cut inside it."""
    previews = [(MARK.sub(b"", shown), cut_bytes)]
    if shrunk is not None:
        lost = sum(cut.lost_bytes for cut in shrunk.cuts)
        previews = [(previews[0][0], lost), *((cut.prefix, cut.lost_bytes) for cut in shrunk.cuts[:3])]
    found = []
    for preview, lost in previews:
        text = preview.translate(None, _WHITE_SPACE)
        if lost and len(text) >= _LEAST_BYTES:
            half = len(text) // 2
            growth = min(len(text) // 3, lost * len(text) // len(preview) // 2)
            probes = text[:_PROBE_BYTES], text[half : half + _PROBE_BYTES], text[-_PROBE_BYTES:]
            found.append(
                Fingerprint(*probes, unseen.translate(None, _WHITE_SPACE), len(text), len(text) + growth + 1)
            )
    return found


class RecentPreviews:
    def __init__(self) -> None:
        self._fingerprints: deque[Fingerprint] = deque(maxlen=REMEMBERED_PREVIEWS)

    def remember(self, found: Iterable[Fingerprint]) -> None:
        self._fingerprints.extend(item for item in found if item not in self._fingerprints)

    def found_in(self, arguments: bytes) -> bool:
        if len(arguments) < 0.75 * _LEAST_BYTES:
            return False
        possible = [item for item in self._fingerprints if len(arguments) >= 0.75 * item.size]
        if not possible:
            return False
        least = 0.75 * min(item.size for item in possible)
        texts = (text.translate(None, _WHITE_SPACE) for text in _candidates(arguments, least))
        return any(item.matches(text) for text in texts for item in possible)


def _candidates(arguments: bytes, least: float) -> Iterator[bytes]:
    """Each long string at any depth, and each argument's JSON, for a preview sent as a value."""
    try:
        decoded = codec.loads_exact(arguments)
    except codec.UNREADABLE:  # an integer of thousands of digits
        return
    if isinstance(decoded, dict):
        yield from (codec.dumps(value) for value in decoded.values() if isinstance(value, dict | list))
    stack = [decoded]
    while stack:
        value = stack.pop()
        if isinstance(value, str):
            if len(value) * 4 >= least:
                yield value.encode()
        elif isinstance(value, dict | list):
            stack.extend(value.values() if isinstance(value, dict) else value)
