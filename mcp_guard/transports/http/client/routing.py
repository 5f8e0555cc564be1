"""The headers in which a request of the stateless era repeats parts of its body."""

import re

from mcp_guard.transports.http.imports import preload
from mcp_guard.transports.http.param_headers import ParamHeaders
from mcp_guard.wire.message import Message

_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_NEEDS_NO_ENCODING = re.compile(r"(?!=)[!-~]+")


async def routing_headers(message: Message, revision: str, params: ParamHeaders) -> dict[str, str]:
    headers = {"mcp-protocol-version": revision}
    if message.method is not None:
        headers["mcp-method"] = message.method
    if message.method in _NAMED_BY and isinstance(name := message.param(_NAMED_BY[message.method]), str):
        headers["mcp-name"] = name
    if all(map(_NEEDS_NO_ENCODING.fullmatch, headers.values())) and not params.applies_to(message):
        return headers
    await preload("mcp.shared.inbound")
    from mcp.shared.inbound import encode_header_value

    return {key: encode_header_value(value) for key, value in headers.items()} | params.compute(message)
