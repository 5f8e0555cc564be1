"""The tools of one upstream, learned from every listing that passes. Schemas are read when first needed."""

import math
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from mcp_guard.config.settings import ToolSettings
from mcp_guard.tools.schemas import OutputSchema, Schema
from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, OBJECT, Members, Raw
from mcp_guard.wire.message import Message

_NARROWS = re.compile(
    r"limit|head|tail|top[_-]?[kn]?|first|last|count|offset|page|per[_-]?page|page[_-]?size|fields|filters?|"
    r"since|until|depth|(max|num)[_-]?\w{0,12}|(start|end|context)[_-]?(lines?|index)|exclude\w{0,10}",
    re.IGNORECASE,
)
_MOST_NARROWING = 4


class Tool:
    def __init__(self, name: str, definition: Members | None = None) -> None:
        """With no definition, this is a tool of which nothing is known."""
        self.name = name
        self.definition = definition or {}
        self.read_only = codec.get(codec.get_members(self.definition, "annotations"), "readOnlyHint") is True

    @cached_property
    def input(self) -> Schema | None:
        raw = self.definition.get("inputSchema")
        return None if raw is None else Schema(raw)

    @cached_property
    def output(self) -> OutputSchema:
        return OutputSchema(self.definition.get("outputSchema"))

    @cached_property
    def narrowing(self) -> list[str]:
        """The arguments that look as if they make the result smaller."""
        properties = codec.get_members(codec.get_members(self.definition, "inputSchema"), "properties")
        return [name for name in properties if _NARROWS.fullmatch(name)][:_MOST_NARROWING]

    def listed(self) -> Members:
        """The definition that the client gets."""
        widened = self.output.widened
        return self.definition if widened is None else {**self.definition, "outputSchema": widened}


class Catalog:
    """The tools that are known, which of them are current, and how the client sees them."""

    def __init__(
        self, for_tool: Callable[[str], ToolSettings], retrieval_tool: dict[str, object] | None
    ) -> None:
        self.confirmed_until = -math.inf
        """Until when another listing is taken to bring nothing new."""
        self._for_tool = for_tool
        self._retrieval_tool = retrieval_tool
        self._tools: dict[str, Tool] = {}
        self._current: set[str] = set()
        self._first_page: set[str] = set()
        self._gave_empty_cursor = False

    def current(self, name: str) -> Tool | None:
        """The tool, if it was listed since the upstream last changed."""
        return self._tools[name] if name in self._current else None

    def last_known(self, name: str) -> Tool:
        return self._tools.get(name) or Tool(name)

    def mark_stale(self, but: Iterable[str] = ()) -> None:
        """Doubt each tool until it is listed again."""
        self._current.intersection_update(but)
        self.confirmed_until = -math.inf

    def learn(self, page: Message) -> list[Tool | Raw]:
        """The entries of a page of `tools/list`. One that is not a tool stays as it is."""
        listed = page.result.get("tools")
        if listed is None or codec.kind(listed) != ARRAY:
            return []
        return [self._learn(entry) for entry in codec.items(listed)]

    def _learn(self, entry: Raw) -> Tool | Raw:
        definition = codec.members(entry) if codec.kind(entry) == OBJECT else {}
        name = codec.get(definition, "name")
        if not isinstance(name, str):
            return entry
        # An unchanged tool keeps its compiled schemas.
        if name not in self._tools or self._tools[name].definition != definition:
            self._tools[name] = Tool(name, codec.members(entry.copy()))
        self._current.add(name)
        return self._tools[name]

    def for_client(self, page: Message, cursor: object) -> Message:
        """The page without hidden tools, with room for notices. The first has the retrieval tool."""
        if "tools" not in page.result:
            return page
        entries = self.learn(page)
        first = self._is_first(page, cursor, {entry.name for entry in entries if isinstance(entry, Tool)})
        shown = [entry for entry in entries if isinstance(entry, Raw) or self._is_shown(entry.name)]
        listed: list[object] = [entry if isinstance(entry, Raw) else entry.listed() for entry in shown]
        if first and self._retrieval_tool is not None:
            listed.append(self._retrieval_tool)
        elif listed == [entry if isinstance(entry, Raw) else entry.definition for entry in entries]:
            return page
        return page.replace(result={**page.result, "tools": listed})

    def _is_shown(self, name: str) -> bool:
        """Whether a tool is neither hidden nor the retrieval tool of a nested guard with our name."""
        return not self._for_tool(name).hidden and name != (self._retrieval_tool or {}).get("name")

    def _is_first(self, page: Message, cursor: object, names: set[str]) -> bool:
        """Whether a page opens the list. Some clients send `""` for no cursor, yet it can be one."""
        repeats_first = names == self._first_page or not names.isdisjoint(self._first_page)
        first = cursor is None or (cursor == "" and (repeats_first or not self._gave_empty_cursor))
        if first:
            self._first_page, self._gave_empty_cursor = names, False
        self._gave_empty_cursor |= codec.get(page.result, "nextCursor") == ""
        return first
