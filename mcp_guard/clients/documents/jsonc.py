"""JSON as editors allow it: with comments, trailing commas and a byte order mark."""

import json
import re
from functools import cached_property

from mcp_guard.clients.documents.layout import Document, Node, Span

# What is left open still matches, so that no text is scanned twice. The JSON parser then refuses it.
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
# Each passes over a long run of what is to stay, which spares a call for every string.
_COMMENTS = re.compile(rf"({_COMMENT}|\A\ufeff)|(?:{_STRING}|[^\"/]+){{1,999}}|/\*.*", re.DOTALL)
_TRAILING_COMMAS = re.compile(
    rf"(?:{_STRING}|[^\",\[{{]+|[\[{{](?:\s*,)?|,(?!\s*[\]}}])){{1,999}}|(,)", re.DOTALL
)
_NOT_LINE_END = re.compile(r"[^\n]")
_DECODER = json.JSONDecoder()


def _blank(match: re.Match[str]) -> str:
    return _NOT_LINE_END.sub(" ", match[1]) if match[1] else match[0]


class JsonDocument(Document):
    GAP = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT})*", re.DOTALL)
    TOKEN = re.compile(rf"(?P<comment>{_COMMENT})|(?P<string>{_STRING})|(?P<word>[\w.+-]+)|\S", re.DOTALL)
    ASSIGN = ": "

    def __init__(self, text: str) -> None:
        self.text = text
        # Spaces take the place of what plain JSON lacks, so that positions hold in both texts.
        self._plain = _TRAILING_COMMAS.sub(_blank, _COMMENTS.sub(_blank, text))
        try:
            self.value = _DECODER.decode(self._plain) if self._plain.strip() else {}
        except json.JSONDecodeError as error:
            found = ascii(text[error.pos]) if error.pos < len(text) else "the end of the file"
            raise ValueError(f"{error}, found {found}") from None
        if not isinstance(self.value, dict):
            raise ValueError("the top level must be an object")

    @cached_property
    def root(self) -> Node:
        return Node(value=Span(self.skip_gap(0), len(self.text)))

    def decode(self, token: str) -> str:
        return str(json.loads(token))

    def value_end(self, start: int) -> int:
        return _DECODER.raw_decode(self._plain, start)[1]
