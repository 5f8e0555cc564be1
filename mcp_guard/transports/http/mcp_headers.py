"""The headers in which a request of the stateless era repeats parts of its body.

`Mcp-Method` and `Mcp-Name` go with any request. `Mcp-Param-*` mirror the arguments that a tool's schema marks
with `x-mcp-header`. The rules are the SDK's, whose import is slow and so waits until they are needed.
"""

import functools
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

import anyio

from mcp_guard.rpc.outgoing import Pager, Requester
from mcp_guard.transports.http import preload
from mcp_guard.wire import codec
from mcp_guard.wire.message import Message
from mcp_guard.wire.protocol import era_params

HEADER_MISMATCH = -32020

_MARK = b"x-mcp-header"
_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_NEEDS_NO_ENCODING = re.compile(r"(?!=)[!-~]+")


class ToolSchemas:
    """The marked schemas of one server: from the listings that pass by, and from its own when in doubt."""

    def __init__(self, send: Callable[[Message], None], seconds: float) -> None:
        """`seconds` is how long a listing is waited for. It goes on afterwards, for a slow server."""
        self.requester = Requester(send)
        """Must be offered each answer from the server."""
        self.was_refreshed = False
        self._schemas: dict[str, Any] = {}
        self._seconds = seconds
        self._listed = anyio.Event()
        self._deadline = 0.0

    @property
    def is_listing(self) -> bool:
        """Whether a listing is under way, and still worth waiting for."""
        return not self._listed.is_set() and anyio.current_time() < self._deadline

    async def refresh(self, call: Message) -> None:
        """List the tools, in the era of `call`. If that fails, what is known stays."""
        if not self.is_listing:
            self._listed, self._deadline = anyio.Event(), anyio.current_time() + self._seconds
            Pager(self.requester.ask, "tools/list", self.remember, self._listed.set).start(era_params(call))
        with anyio.CancelScope(deadline=self._deadline):
            await self._listed.wait()
        self.was_refreshed = True

    def remember(self, listing: Message) -> None:
        """Take note of one response to `tools/list`."""
        if not self._schemas and _MARK not in listing.raw:
            return
        for tool in listing.objects("tools"):
            if isinstance(name := codec.get(tool, "name"), str):
                if _MARK in bytes(tool.get("inputSchema", b"")):
                    self._schemas[name] = codec.get(tool, "inputSchema")
                else:
                    self._schemas.pop(name, None)

    def applies_to(self, request: Message) -> bool:
        """Whether this is a call to a tool with a marked argument."""
        if not self._schemas or request.method != "tools/call":
            return False
        name = request.param("name")
        return isinstance(name, str) and name in self._schemas

    def compute(self, request: Message) -> dict[str, str]:
        """The `Mcp-Param-*` headers that go with a request."""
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


async def routing_headers(message: Message, revision: str, schemas: ToolSchemas) -> dict[str, str]:
    """All the `Mcp-*` headers that go with a message."""
    headers = {"mcp-protocol-version": revision}
    if message.method is not None:
        headers["mcp-method"] = message.method
    if message.method in _NAMED_BY and isinstance(name := message.param(_NAMED_BY[message.method]), str):
        headers["mcp-name"] = name
    if all(map(_NEEDS_NO_ENCODING.fullmatch, headers.values())) and not schemas.applies_to(message):
        return headers
    await preload("mcp.shared.inbound")
    from mcp.shared.inbound import encode_header_value

    return {key: encode_header_value(value) for key, value in headers.items()} | schemas.compute(message)


async def without_invalid_tools(listing: Message) -> Message:
    """A response to `tools/list`, less the tools with an invalid mark, which no HTTP client may offer."""
    tools = listing.result.get("tools") if _MARK in listing.raw else None
    if tools is None or codec.kind(tools) != codec.ARRAY:
        return listing
    await preload("mcp.shared.inbound")
    listed = codec.items(tools)  # not `objects`, so that the others stay as they were written
    kept = [tool for tool in listed if codec.kind(tool) != codec.OBJECT or _is_valid(codec.members(tool))]
    return listing if len(kept) == len(listed) else listing.with_body(tools=kept)


def _is_valid(tool: codec.Members) -> bool:
    from mcp.shared.inbound import find_invalid_x_mcp_header

    if reason := find_invalid_x_mcp_header(codec.get(tool, "inputSchema")):
        _warn_once(f"the tool {codec.get(tool, 'name')!r:.130} is left out: {reason!r:.300}")
    return reason is None


@functools.lru_cache(maxsize=256)
def _warn_once(text: str) -> None:
    logging.getLogger("mcp_guard").warning("%s", text)
