"""Catch a shortened text on its way into a state-changing call. This is a net, not a proof."""

from mcp_guard.clipping.call import Call

_LEAST_BYTES = 24


def could_write_back(call: Call) -> bool:
    """Whether a call needs the write-back check. This is cheap enough for every call."""
    return (
        not call.tool.read_only
        and len(call.arguments or b"") >= _LEAST_BYTES
        and call.limits.validation != "off"
    )
