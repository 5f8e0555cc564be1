"""An original as one run of bytes, of which any range can be read alone: header, spans, text, structured.
The list of URIs may follow these. Its span has the number 0, and is the last.

Records in Redis outlive the process that wrote them. A change to this layout needs a new VERSION.
"""

import struct
from itertools import chain

from mcp_guard.clipping.views import Original, Span
from mcp_guard.retrieval.readers.part import Fetch, Part, exactly

VERSION = 1

# The reply cap, whether the text was clipped, the number of spans, and the sizes of text and structured.
_HEADER = struct.Struct("<Q?QQQ")
_SPAN = struct.Struct("<QQQ")


def pack(original: Original) -> list[bytes]:
    """The record in pieces, so that the large ones need no copy."""
    spans, text, structured = original.spans, original.text, original.structured or b""
    if uris := original.uris:
        spans += (Span(0, len(text) + len(structured), len(text) + len(structured) + len(uris)),)
    header = _HEADER.pack(
        original.max_reply_bytes, original.text_was_clipped, len(spans), len(text), len(structured)
    )
    return [header + struct.pack(f"<{3 * len(spans)}Q", *chain.from_iterable(spans)), text, structured, uris]


class Record:
    """A stored original, of which only the header has been read."""

    max_reply_bytes: int
    text_was_clipped: bool

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._header = exactly(fetch, 0, _HEADER.size)
        self.max_reply_bytes, self.text_was_clipped, span_count, text_size, structured_size = _HEADER.unpack(
            self._header
        )
        self._text_start = _HEADER.size + span_count * _SPAN.size
        self.text = Part(fetch, self._text_start, text_size)
        self.structured = Part(fetch, self._text_start + text_size, structured_size)
        """Empty if the result had no `structuredContent`."""

    def was_replaced(self) -> bool:
        """Whether a record of another size has taken its place. A task's outputs all share one id."""
        return self._fetch(0, _HEADER.size) not in (self._header, b"")

    def spans(self) -> list[Span]:
        return [span for span in self._all_spans() if span.number]

    def uris(self) -> Part | None:
        return next((self.block(span) for span in self._all_spans() if not span.number), None)

    def _all_spans(self) -> list[Span]:
        packed = exactly(self._fetch, _HEADER.size, self._text_start)
        return [Span(*fields) for fields in _SPAN.iter_unpack(packed)]

    def block(self, span: Span) -> Part:
        return Part(self._fetch, self._text_start + span.start, span.end - span.start)
