"""The proxy's own functions, for authors of agent loops. None keeps or changes what it is given."""

import json
from typing import Any

from mcp_guard.clipping import results
from mcp_guard.clipping.call import Call
from mcp_guard.clipping.shrink import shrink
from mcp_guard.config.settings import DEFAULT_RESULT_BYTES, MIN_RESULT_BYTES, ToolSettings
from mcp_guard.tools.catalog import Tool
from mcp_guard.wire import codec
from mcp_guard.wire.mend import mend, mend_valid_json


def clip_result(result: dict[str, Any], *, max_bytes: int = DEFAULT_RESULT_BYTES) -> dict[str, Any]:
    """A `tools/call` result with its text, and its structured content, each within `max_bytes`.

    Media blocks stay whole, and a notice says what was cut. A result that fits is returned as it is.
    """
    if max_bytes < MIN_RESULT_BYTES:
        raise ValueError(f"max_bytes must be at least {MIN_RESULT_BYTES}, to leave room for the notice")
    document, mended = _encode(result)
    output = results.ResultOutput(
        codec.members(document), Call(Tool(""), ToolSettings(max_tool_result_bytes=max_bytes))
    )
    if output.is_over:
        document = codec.dumps(output.clip(None).value)
    elif not mended:
        return result
    clipped: dict[str, Any] = codec.loads(document)
    return clipped


def shrink_json(value: Any, *, max_bytes: int) -> Any:
    """A value that takes at most `max_bytes` as compact JSON. One that fits is returned as it is."""
    document, _ = _encode(value)
    # Python writes some floats a byte or two longer (1e+16 for 1e16), and a caller will measure with `json`.
    budget = max_bytes
    while True:
        shrunk = value if len(document) <= budget else codec.loads(shrink(document, budget).json)
        excess = len(_standard(shrunk)) - max_bytes
        if excess <= 0:
            return shrunk
        budget = min(budget, len(document)) * max_bytes // (max_bytes + excess)


def shrink_arguments(arguments: str, *, max_bytes: int) -> str:
    """The JSON text of a tool call's arguments within `max_bytes`, and still JSON.

    Text that fits, or that is not valid JSON, is returned exactly as given.
    """
    encoded = arguments.encode(errors="backslashreplace")
    if len(encoded) <= max_bytes:
        return arguments
    try:
        document = codec.compact(mend_valid_json(encoded))
    except codec.UNREADABLE:
        return arguments
    return shrink(document, max_bytes).json.decode()


def _encode(value: object) -> tuple[bytes, bool]:
    """The value as JSON, and whether broken Unicode in it had to be mended."""
    try:
        return codec.dumps(value), False
    except UnicodeEncodeError:
        return mend(_standard(value)), True
    except TypeError:  # `json` takes more: subclasses of str, and None or True as a key
        return _encode(json.loads(json.dumps(value)))


def _standard(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
