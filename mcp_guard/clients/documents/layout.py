"""Where keys and values stand in a text that is already known to be valid.

JSON objects and TOML's inline tables differ only in their tokens, so one scanner reads both.
It looks inside a table only when asked, which keeps a large file with a few servers cheap.
"""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

Table = dict[str, Any]
KeyPath = tuple[str, ...]


class TextSpan(NamedTuple):
    start: int
    end: int


@dataclass
class Node:
    """One key of a table."""

    keys: list[TextSpan] = field(default_factory=list)
    """Each place where it is spelled: TOML repeats a table's key in headers and dotted keys."""
    statements: list[TextSpan] = field(default_factory=list)
    """The pairs and headers that define it."""
    value: TextSpan | None = None
    """None for a table that headers or dotted keys define."""
    in_braces: bool = False
    children: dict[str, "Node"] | None = None


class Document(ABC):
    GAP: ClassVar[re.Pattern[str]]
    """White space and comments."""
    TOKEN: ClassVar[re.Pattern[str]]
    """A `comment`, a `string`, a bare `word`, or one character of punctuation."""
    ASSIGN: ClassVar[str]

    text: str
    value: Table

    @abstractmethod
    def __init__(self, text: str) -> None:
        """Raises ValueError, naming the line, if the text is not valid."""

    @property
    @abstractmethod
    def root(self) -> Node: ...

    @abstractmethod
    def decode(self, token: str) -> str:
        """The text that a key or a string stands for."""

    @abstractmethod
    def value_end(self, start: int) -> int: ...

    def spell(self, value: object) -> str:
        # JSON's spelling suits TOML too, once DEL is escaped. A lone surrogate has to stay an escape.
        spelled = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
        return spelled.encode(errors="backslashreplace").decode()

    def spell_key(self, key: str) -> str:
        return self.spell(key)

    def find(self, path: KeyPath) -> Node:
        node = self.root
        for key in path:
            node = self.children(node)[key]
        return node

    def children(self, table: Node) -> dict[str, Node]:
        if table.children is None:
            table.children = {}
            at = self.skip_gap(table.value.start + 1) if table.value else None
            while at is not None and self.text[at] != "}":
                at = self._next_member(self.read_pair(at, table, in_braces=True).end)
        return table.children

    def items(self, array: TextSpan) -> list[TextSpan]:
        items = []
        at = self.skip_gap(array.start + 1)
        while self.text[at] != "]":
            items.append(TextSpan(at, self.value_end(at)))
            at = self._next_member(items[-1].end)
        return items

    def read_pair(self, start: int, table: Node, *, in_braces: bool) -> TextSpan:
        nodes, assign = self.read_key(start, table)
        value_start = self.skip_gap(assign + 1)
        value = nodes[-1].value = TextSpan(value_start, self.value_end(value_start))
        pair = TextSpan(start, value.end)
        for node in nodes:
            node.statements.append(pair)
            node.in_braces = in_braces
        return pair

    def read_key(self, at: int, table: Node) -> tuple[list[Node], int]:
        """The node for each part of a dotted key, and where the next token starts."""
        nodes = []
        while True:
            key = TextSpan(at, end_of(self.TOKEN, self.text, at))
            name = self.decode(self.text[key.start : key.end])
            siblings = self.children(table)
            if name not in siblings or siblings[name].value:  # of JSON's repeated keys, the last counts
                siblings[name] = Node()
            table = siblings[name]
            table.keys.append(key)
            nodes.append(table)
            at = self.skip_gap(key.end)
            if self.text[at] != ".":
                return nodes, at
            at = self.skip_gap(at + 1)

    def skip_gap(self, at: int) -> int:
        return end_of(self.GAP, self.text, at)

    def comma_after(self, member_end: int) -> int | None:
        at = self.skip_gap(member_end)
        return at if self.text[at] == "," else None

    def _next_member(self, member_end: int) -> int:
        comma = self.comma_after(member_end)
        return self.skip_gap(member_end if comma is None else comma + 1)


def end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
