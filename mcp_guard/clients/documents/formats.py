"""JSON and TOML, each with the place of every key and value."""

import json
import re
import tomllib
from functools import cache, cached_property

from mcp_guard.clients.documents.layout import Document, Node, TextSpan, end_of

# What is left open still matches, so that no text is scanned twice. The JSON parser then refuses it.
_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
# Each passes over a long run of what is to stay, which spares a call for every string.
_COMMENTS = re.compile(rf"({_COMMENT}|\A\ufeff)|(?:{_JSON_STRING}|[^\"/]+){{1,999}}|/\*.*", re.DOTALL)
_TRAILING_COMMAS = re.compile(
    rf"(?:{_JSON_STRING}|[^\",\[{{]+|[\[{{](?:\s*,)?|,(?!\s*[\]}}])){{1,999}}|(,)", re.DOTALL
)
_NOT_LINE_END = re.compile(r"[^\n]")
_DECODER = json.JSONDecoder()


def _blank(match: re.Match[str]) -> str:
    return _NOT_LINE_END.sub(" ", match[1]) if match[1] else match[0]


class JsonDocument(Document):
    """JSON as editors allow it: with comments, trailing commas and a byte order mark."""

    GAP = re.compile(rf"(?:[\s\ufeff]+|{_COMMENT})*", re.DOTALL)
    TOKEN = re.compile(
        rf"(?P<comment>{_COMMENT})|(?P<string>{_JSON_STRING})|(?P<word>[\w.+-]+)|\S", re.DOTALL
    )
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
        return Node(value=TextSpan(self.skip_gap(0), len(self.text)))

    def decode(self, token: str) -> str:
        return str(json.loads(token))

    def value_end(self, start: int) -> int:
        return _DECODER.raw_decode(self._plain, start)[1]


_TOML_STRING = "|".join(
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
    TOKEN = re.compile(rf"(?P<comment>#[^\r\n]*)|(?P<string>{_TOML_STRING})|(?P<word>[\w-]+)|\S", re.DOTALL)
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
                statement = TextSpan(at, closing + brackets)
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
