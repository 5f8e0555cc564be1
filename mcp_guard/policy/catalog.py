"""The tools of one upstream, learned from every listing that passes."""

from collections.abc import Callable

from mcp_guard.config.settings import ToolSettings
from mcp_guard.policy.tools import Tool
from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, OBJECT, Raw
from mcp_guard.wire.message import Message


class Catalog:
    def __init__(
        self, for_tool: Callable[[str], ToolSettings], retrieval_tool: dict[str, object] | None
    ) -> None:
        self._for_tool = for_tool
        self._retrieval_tool = retrieval_tool
        self._tools: dict[str, Tool] = {}
        self._current: set[str] = set()

    def current(self, name: str) -> Tool | None:
        """The tool, if it was listed since the upstream last changed."""
        return self._tools[name] if name in self._current else None

    def last_known(self, name: str) -> Tool:
        return self._tools.get(name) or Tool(name)

    def mark_stale(self) -> None:
        self._current.clear()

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

    def for_client(self, page: Message, *, first: bool) -> Message:
        """The page without hidden tools, with room for notices, and with the retrieval tool."""
        if "tools" not in page.result:
            return page
        entries = self.learn(page)
        shown = [
            entry for entry in entries if isinstance(entry, Raw) or not self._for_tool(entry.name).hidden
        ]
        listed: list[object] = [entry if isinstance(entry, Raw) else entry.listed() for entry in shown]
        if first and self._retrieval_tool is not None:
            listed.append(self._retrieval_tool)
        elif listed == [entry if isinstance(entry, Raw) else entry.definition for entry in entries]:
            return page
        return page.replace(result={**page.result, "tools": listed})
