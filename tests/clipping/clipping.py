"""Drive the clipper as the proxy does, and read what it gives with the standard library."""

import json
import re
from functools import cache

from mcp_guard.clipping.call import Call
from mcp_guard.clipping.notice import Retrieval
from mcp_guard.clipping.outputs import Measured
from mcp_guard.config.settings import ToolSettings
from mcp_guard.tools.catalog import Tool
from mcp_guard.wire import codec
from mcp_guard.wire.parse import parse
from tests.config.reading import read

RETRIEVAL = Retrieval("read_clipped_ab12", "0123456789abcdef")


def tool(**definition):
    return Tool("t", codec.members(json.dumps(definition).encode()))


@cache
def preset(client, *flags):
    return read(["--client", client, *flags, "--", "server"]).servers[0].for_tool("t")


def text(value):
    return {"type": "text", "text": value}


def cap_message(
    fields,
    method="tools/call",
    *,
    of=None,
    stored=RETRIEVAL,
    cuts=(),
    limits=None,
    request=None,
    handshake=None,
    **settings,
):
    frame = fields if isinstance(fields, bytes) else json.dumps({"jsonrpc": "2.0", **fields}).encode()
    call = Call(of or tool(), limits or ToolSettings(**settings), cuts, request, handshake)
    return Measured(parse(frame), method, call).clip([stored] * 3 if call.limits.retain else [])


def clip(result, **options):
    return json.loads(cap_message({"id": 1, "result": result}, **options).message.raw)["result"]


def next_call(notice):
    arguments, _ = json.JSONDecoder().raw_decode(re.split(r"read_clipped_\w+ ", notice)[1])
    del arguments["id"]
    return arguments
