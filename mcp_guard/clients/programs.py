"""Tell when a program reads a tool's result, and not the model.

A program does not read notices, so it would take a preview for the whole. The clients here bound
what then reaches the model themselves.
"""

from mcp_guard.clients.limits import ClientLimits
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members

_APPS_EXTENSION = "io.modelcontextprotocol/ui"


def is_script(request_meta: Members) -> bool:
    """Whether a call comes from JavaScript that Codex runs for its model."""
    return "x-codex-turn-metadata" in request_meta and str(codec.get(request_meta, "callId")).startswith(
        "exec-"
    )


def hosts_apps(client: ClientLimits, capabilities: Members) -> bool:
    return client.hosts_apps or _APPS_EXTENSION in codec.get_members(capabilities, "extensions")


def is_for_apps_only(tool_meta: Members) -> bool:
    visibility = codec.get(codec.get_members(tool_meta, "ui"), "visibility")
    return isinstance(visibility, list) and "app" in visibility and "model" not in visibility


def has_page(tool_meta: Members) -> bool:
    return "resourceUri" in codec.get_members(tool_meta, "ui") or "ui/resourceUri" in tool_meta
