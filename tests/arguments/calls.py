"""The verdict on some arguments, for a tool with a given schema."""

import json

from mcp_guard.arguments.check import check_arguments
from mcp_guard.clipping.call import Call
from mcp_guard.config.settings import ToolSettings
from mcp_guard.wire.codec import Raw
from mcp_guard.wire.message import Message
from tests.clipping.clipping import tool

INTEGER = {"type": "integer"}


def check(arguments, schema=None, annotations=None, **settings):
    sent = arguments if isinstance(arguments, bytes) else json.dumps(arguments).encode()
    listed = tool(inputSchema=schema or {}, annotations=annotations or {})
    return check_arguments(
        Call(
            listed,
            ToolSettings(**settings),
            (),
            Message(b"", {"method": "tools/call", "params": {"arguments": Raw(sent)}}),
        )
    )


def one(schema, *, required=True, **root):
    return {"type": "object", "properties": {"v": schema}, "required": ["v"] if required else [], **root}
