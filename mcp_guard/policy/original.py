"""What is kept of a clipped result. The clipper makes it, and the retrieval tool reads it."""

from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """Where one block's text lies in `Original.text`."""

    number: int
    """The block's place in `content`, from 1. Media blocks count, but have no span."""
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Original:
    text: bytes
    """All that counted against the cap in `content`, joined by newlines. Valid UTF-8."""
    spans: tuple[Span, ...]
    structured: bytes | None
    """`structuredContent` as compact JSON."""
    text_was_clipped: bool
    max_reply_bytes: int
    """The cap of the tool that gave the result, which each retrieval obeys too."""
