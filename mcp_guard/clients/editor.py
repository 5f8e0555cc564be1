"""Give tables new values with the fewest changes to the text.

Items put at the front of a list come out again without a trace, and a string that moves keeps its
spelling. That is what lets `unwrap` give back the original bytes with nothing remembered.
"""

import re
from collections.abc import Mapping
from typing import Any

from mcp_guard.clients.document import Document, KeyPath, Node, Table, TextSpan, end_of

_SPACE = re.compile(r"\s*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_COMMENT_FOLLOWS = re.compile(r"[ \t,]*/")


def edit(document: Document, tables: Mapping[KeyPath, Table]) -> Document:
    """The document with these tables in place of its own. Raises ValueError unless it reads back as that."""
    editor = _Editor(document)
    expected = dict(document.value)
    copied: set[KeyPath] = set()
    for path, table in tables.items():
        parent = expected
        for depth, key in enumerate(path[:-1], 1):
            if path[:depth] not in copied:
                copied.add(path[:depth])
                parent[key] = dict(parent[key])
            parent = parent[key]
        editor.change(document.find(path), parent[path[-1]], table)
        parent[path[-1]] = table
    edited = type(document)(editor.result())
    if edited.value != expected:
        raise ValueError("a key is given twice, or a table is laid out in an unusual way")
    return edited


class _Editor:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._text = document.text
        self._newline = "\r\n" if "\r\n" in document.text else "\n"
        self._splices: list[tuple[TextSpan, str]] = []
        self._spellings: dict[str, str] = {}

    def change(self, node: Node, old: Table, new: Table) -> None:
        self._spellings = {}
        self._change_table(node, old, new)

    def result(self) -> str:
        parts, at = [], 0
        for span, text in sorted(self._splices, key=lambda splice: splice[0]):
            parts += [self._text[at : span.start], text]
            at = max(at, span.end)
        return "".join([*parts, self._text[at:]])

    def _change_table(self, table: Node, old: Table, new: Table) -> None:
        children = self._document.children(table)
        sources = _pair_keys(old, new)
        self._note_spellings(children, old, new)
        for key, source in sources.items():
            if key != source:
                self._splices += [(span, self._document.spell_key(key)) for span in children[source].keys]
            self._change_value(children[source], old[source], new[key])
        pairs = {key: children[source] for key, source in sources.items() if children[source].value}
        anchor = next(iter(pairs.values()), None)
        for key in new:
            anchor = pairs.get(key, anchor)
            if key not in sources and anchor:
                self._add_pair(anchor, key, new[key])
        kept = set(sources.values())
        self._remove_keys(children, [key for key in old if key not in kept])

    def _note_spellings(self, children: dict[str, Node], old: Table, new: Table) -> None:
        """Remember how each string that leaves its place is spelled, in case it turns up in another."""
        for key, value in old.items():
            span = children[key].value
            if span is None or value == new.get(key):
                continue
            if isinstance(value, str):
                self._spellings[value] = self._text[span.start : span.end]
            elif isinstance(value, list):
                staying = len(new[key]) if isinstance(new.get(key), list) else 0
                leaving = self._document.items(span)[: max(0, len(value) - staying)]
                for item, place in zip(value, leaving, strict=False):
                    if isinstance(item, str):
                        self._spellings[item] = self._text[place.start : place.end]

    def _change_value(self, node: Node, old: Any, new: Any) -> None:
        if old == new:
            return
        lists = isinstance(old, list) and isinstance(new, list)
        if isinstance(old, dict) and isinstance(new, dict) and _pair_keys(old, new):
            self._change_table(node, old, new)
        elif node.value is None:
            raise ValueError("a table with a header of its own would have to be written anew")
        elif lists and _ends_with(new, old):
            self._prepend(node.value, new[: len(new) - len(old)])
        elif lists and _ends_with(old, new):
            self._drop(node.value, len(old) - len(new))
        else:
            self._splices.append((node.value, self._spell(new)))

    def _prepend(self, array: TextSpan, values: list[object]) -> None:
        text = ", ".join(map(self._spell, values))
        first = self._document.skip_gap(array.start + 1)
        if self._text[first] == "]":
            self._insert(array.start + 1, text)
        else:
            self._insert(first, f"{text},{self._line_break_before(first) or ' '}")

    def _drop(self, array: TextSpan, count: int) -> None:
        items = self._document.items(array)
        for item in items[:count]:
            self._cut_member(item)
        # A client that lays the file out anew leaves white space, which `_prepend` did not find there.
        if count == len(items) and items[0].start > array.start + 1:
            self._cut_space_before(items[0].start, array.start + 1)
            self._cut_space_before(array.end - 1, items[-1].end)

    def _add_pair(self, anchor: Node, key: str, value: object) -> None:
        statement = anchor.statements[0]
        dotted_prefix = self._text[statement.start : anchor.keys[0].start]
        pair = dotted_prefix + self._document.spell_key(key) + self._document.ASSIGN + self._spell(value)
        line_break = self._line_break_before(statement.start)
        if not anchor.in_braces:
            self._insert(
                end_of(_REST_OF_LINE, self._text, statement.end), (line_break or self._newline) + pair
            )
        elif line_break and not _COMMENT_FOLLOWS.match(self._text, statement.end):
            self._insert(statement.end, f",{line_break}{pair}")
        else:
            self._insert(statement.end, f", {pair}")

    def _remove_keys(self, children: dict[str, Node], keys: list[str]) -> None:
        leaving = {span for key in keys for span in children[key].statements}
        if not leaving:
            return
        if not children[keys[0]].in_braces:
            for statement in leaving:
                self._cut_line(statement)
            return
        for statement in leaving:
            self._cut_member(statement)
        last = max(leaving)
        staying = [span for node in children.values() for span in node.statements if span not in leaving]
        if staying and self._document.comma_after(last.end) is None:
            comma = self._document.comma_after(max(staying).end) or 0
            self._cut(comma, comma + 1)
            self._cut_space_before(min(span for span in leaving if span.start > comma).start, comma + 1)

    def _cut_member(self, member: TextSpan) -> None:
        """Cut out a pair or an item, with its comma and the space after that. Comments stay."""
        self._cut(*member)
        if (comma := self._document.comma_after(member.end)) is not None:
            self._cut(comma, end_of(_SPACE, self._text, comma + 1))

    def _cut_line(self, statement: TextSpan) -> None:
        rest = self._text[statement.end : end_of(_REST_OF_LINE, self._text, statement.end)]
        line_break = "" if rest.strip() else self._line_break_before(statement.start)
        self._cut(statement.start - len(line_break), statement.end)

    def _cut_space_before(self, end: int, start: int) -> None:
        if self._text[start:end].isspace():
            self._cut(start, end)

    def _cut(self, start: int, end: int) -> None:
        self._splices.append((TextSpan(start, end), ""))

    def _insert(self, at: int, text: str) -> None:
        self._splices.append((TextSpan(at, at), text))

    def _line_break_before(self, end: int) -> str:
        """The line end and the indent, if nothing else stands before this place on its line."""
        start = end
        while start and self._text[start - 1] in " \t":
            start -= 1
        for line_end in ("\r\n", "\n", "\r"):
            if self._text.endswith(line_end, 0, start):
                return line_end + self._text[start:end]
        return ""

    def _spell(self, value: object) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(self._spell, value))}]"
        if isinstance(value, dict):
            assign, spell_key = self._document.ASSIGN, self._document.spell_key
            pairs = ", ".join(spell_key(key) + assign + self._spell(item) for key, item in value.items())
            return f"{{ {pairs} }}" if pairs else "{}"
        return (isinstance(value, str) and self._spellings.get(value)) or self._document.spell(value)


def _pair_keys(old: Table, new: Table) -> dict[str, str]:
    """For each new key, the old one whose place it takes: itself, or else one of its kind that leaves."""
    leaving: dict[type, list[str]] = {}
    for key in reversed(old):
        if key not in new:
            leaving.setdefault(type(old[key]), []).append(key)
    sources = {}
    for key, value in new.items():
        if key in old:
            sources[key] = key
        elif leaving.get(type(value)):
            sources[key] = leaving[type(value)].pop()
    return sources


def _ends_with(longer: list[object], shorter: list[object]) -> bool:
    return len(longer) > len(shorter) and longer[len(longer) - len(shorter) :] == shorter
