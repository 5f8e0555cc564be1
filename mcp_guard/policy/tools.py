"""One tool of an upstream, as its listing describes it. Schemas are read when first needed."""

import re
from functools import cached_property

from mcp_guard.policy.output_schemas import OutputSchema
from mcp_guard.policy.schemas import Schema
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members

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
