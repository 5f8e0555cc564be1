"""Read a large tool result down to its blocks in the one scan that any message needs.

Read level by level it would be scanned twice, and a scan is a fifth of the time that a clip takes.
Any message of another shape is left to the general reader.
"""

import msgspec
from msgspec import Raw

from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members
from mcp_guard.wire.message import Message

LARGE_BYTES = range(1 << 18, 1 << 24)
"""Below this a scan costs little, and above it the copy of `content` costs too much memory."""

_ABSENT = Raw()


class _Result(msgspec.Struct, forbid_unknown_fields=True, rename={"meta": "_meta"}):
    content: list[Members]
    structuredContent: Raw = _ABSENT
    isError: Raw = _ABSENT
    resultType: Raw = _ABSENT
    meta: Raw = _ABSENT


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: str
    id: int | str
    result: _Result


_decode = msgspec.json.Decoder(_Answer).decode


def read_large_result(frame: bytes) -> Message | None:
    try:
        answer = _decode(frame)
    except msgspec.ValidationError:
        return None
    values = zip(_Result.__struct_encode_fields__, msgspec.structs.astuple(answer.result), strict=True)
    result = {key: value for key, value in values if value is not _ABSENT}
    result["content"] = codec.raw(answer.result.content)
    message = Message(frame, {"jsonrpc": answer.jsonrpc, "id": answer.id, "result": result})
    message.blocks = answer.result.content
    return message
