"""A case is one tool of the upstream: how it is called, what it answers, and what may arrive."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson

from benchmarks.timing import Failed

CAP = 131_072
OPENING = "first-words"
"""Stands at the start of each large payload, so a clipped answer must still show it."""

Result = dict[str, Any]


class NotShown(Failed):
    """The answer is a success within the cap, but does not show what the server said."""


@dataclass
class Case:
    result: Result
    arguments: dict[str, Any] = field(default_factory=lambda: {"query": "recent", "limit": 10})
    definition: dict[str, Any] = field(default_factory=dict)
    """What its entry in tools/list has beside, or in place of, the usual."""
    ensure_ascii: bool = False
    """Whether the server escapes all that is not ASCII, as Python's json does."""

    def tool(self, name: str) -> dict[str, Any]:
        properties = {"query": {"type": "string"}, "limit": {"type": "integer"}}
        schema = {"type": "object", "properties": properties, "required": ["query"]}
        return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": True}, **self.definition}

    @cached_property
    def oversized(self) -> bool:
        return size(self.result) > CAP

    def check(self, result: Result, *, capped: bool = True) -> None:
        if result.get("isError"):
            raise Failed("wrong", f"an error result: {text(result):.300}")
        if not (capped and self.oversized):
            blocks = self.result["content"]
            if result["content"][-len(blocks) :] != blocks:  # a notice may go first
                raise (NotShown if size(result) <= CAP else Failed)("wrong", "the content changed")
        elif size(result) > CAP:
            raise Failed("wrong", f"{size(result)} bytes are over the cap")
        elif OPENING not in text(result):
            raise NotShown("wrong", "the start of the content is missing")
        elif "structuredContent" in self.result and "structuredContent" not in result:
            raise NotShown("wrong", "structuredContent is missing")


def text(result: Result) -> str:
    return "".join(block.get("text", "") for block in result["content"])


def size(result: Result) -> int:
    return max(len(text(result).encode()), len(orjson.dumps(result.get("structuredContent"))))
