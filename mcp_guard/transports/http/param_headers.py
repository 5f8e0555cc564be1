"""The `Mcp-Param-*` headers, which mirror the arguments that a tool's schema marks with `x-mcp-header`.

The rules are the SDK's. Importing it is slow, so that waits for a call to a tool with such a mark.
"""

from collections.abc import Mapping
from typing import Any

from mcp_guard.wire import codec
from mcp_guard.wire.message import Message

HEADER_MISMATCH = -32020

_MARK = b"x-mcp-header"


class ParamHeaders:
    """The marked schemas of one server, learnt from the listings that pass by."""

    def __init__(self) -> None:
        self._schemas: dict[str, Any] = {}

    def remember(self, listing: Message) -> None:
        """Take note of one response to `tools/list`."""
        if not self._schemas and _MARK not in listing.raw:
            return
        tools = codec.get(listing.result, "tools")
        for tool in tools if isinstance(tools, list) else ():
            if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
                if _MARK in codec.dumps(schema := tool.get("inputSchema")):
                    self._schemas[name] = schema
                else:
                    self._schemas.pop(name, None)

    def applies_to(self, request: Message) -> bool:
        """Whether this is a call to a tool with a marked argument."""
        if not self._schemas or request.method != "tools/call":
            return False
        name = request.param("name")
        return isinstance(name, str) and name in self._schemas

    def compute(self, request: Message) -> dict[str, str]:
        """The headers that go with a request."""
        if not self.applies_to(request):
            return {}
        from mcp.shared import inbound

        schema = self._schemas[request.param("name")]
        if inbound.find_invalid_x_mcp_header(schema) is not None:
            return {}
        return inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), _arguments(request))

    def mismatch(self, request: Message, headers: Mapping[str, str]) -> str | None:
        """How the headers disagree with the request, if they do. Repeats count if `items()` shows them."""
        if not self.applies_to(request):
            return None
        from mcp.shared import inbound

        schema = self._schemas[request.param("name")]
        rejection = inbound.validate_mcp_param_headers(schema, _arguments(request), headers)
        return None if rejection is None else rejection.message


def _arguments(call: Message) -> dict[str, Any]:
    arguments = call.param("arguments")
    return arguments if isinstance(arguments, dict) else {}
