"""TOML, with the place of each header and pair."""

import re
import tomllib
from functools import cache, cached_property

from mcp_guard.clients.documents.layout import Document, Node, Span, end_of

_STRING = "|".join(
    (
        r'"""(?:[^"\\]|\\.|"(?!""))*"{3,5}',
        r"'''.*?'{3,5}",
        r'"[^"\\]*(?:\\.[^"\\]*)*"',
        r"'[^']*'",
    )
)
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_BARE_VALUE = re.compile(r"[\w.:+-]+(?: \d[\w.:+-]*)?")  # a space may part a date from its time
_DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}


class TomlDocument(Document):
    GAP = re.compile(r"(?:[\s\ufeff]+|#[^\r\n]*)*")
    TOKEN = re.compile(rf"(?P<comment>#[^\r\n]*)|(?P<string>{_STRING})|(?P<word>[\w-]+)|\S", re.DOTALL)
    ASSIGN = " = "
    # Each `nan` is then one object, so two readings of a document compare equal.
    _float = staticmethod(cache(float))

    def __init__(self, text: str) -> None:
        self.text = text
        self.value = tomllib.loads(text.removeprefix("\ufeff"), parse_float=self._float)

    @cached_property
    def root(self) -> Node:
        root = Node()
        header: list[Node] = []
        at = self.skip_gap(0)
        while at < len(self.text):
            if self.text[at] == "[":
                brackets = 2 if self.text[at + 1] == "[" else 1
                header, closing = self.read_key(self.skip_gap(at + brackets), root)
                statement = Span(at, closing + brackets)
            else:
                statement = self.read_pair(at, header[-1] if header else root, in_braces=False)
            for table in header:
                table.statements.append(statement)
            at = self.skip_gap(statement.end)
        return root

    def decode(self, token: str) -> str:
        return token if _BARE_KEY.fullmatch(token) else str(tomllib.loads(f"text = {token}")["text"])

    def value_end(self, start: int) -> int:
        if self.text[start] not in "[{\"'":
            return end_of(_BARE_VALUE, self.text, start)
        depth = 0
        for token in self.TOKEN.finditer(self.text, start):
            depth += _DEPTH.get(token[0], 0)
            if not depth:
                break
        return token.end()

    def spell_key(self, key: str) -> str:
        return key if _BARE_KEY.fullmatch(key) else self.spell(key)
