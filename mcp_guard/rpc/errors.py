"""The words of the JSON-RPC errors that the guard gives itself. Each fits the smallest cap."""

from mcp_guard.wire.text import abridge_bytes

STATE_LOST = "Whatever the server held in memory, such as a transaction or a login, is lost."


def unanswered(reason: str, *, may_have_run: bool, state_lost: bool = False) -> str:
    """For a request that the server did not answer. `may_have_run` is about tool calls alone."""
    parts = [f"mcp-guard has no answer from the server: {abridge_bytes(reason, 600)}."]
    if may_have_run:
        parts.append("The call may have run: check before you repeat a state-changing action.")
    if state_lost:
        parts.append(STATE_LOST)
    return " ".join(parts)


def unreadable(reason: str) -> str:
    return f"mcp-guard could not pass this message on: {reason}."


def unknown_tool(name: str) -> str:
    return f"Unknown tool: {abridge_bytes(name, 128)}"


DUPLICATE_ID = "mcp-guard did not pass this request on: another with the same id is still waiting."
SHUTTING_DOWN = "the guard is shutting down"
OWN_FAULT = "the guard itself failed on this message"
