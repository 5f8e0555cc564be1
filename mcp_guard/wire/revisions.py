"""What differs between the two eras of the protocol.

In the handshake era a connection opens with `initialize`. In the stateless era each request
carries its revision and the client's capabilities, and each result says what type it is.
"""

from mcp_guard.wire.codec import Members
from mcp_guard.wire.message import Message, response

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_REVISIONS = ("2026-07-28",)

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
IMMEDIATE_RESPONSE_KEY = "io.modelcontextprotocol/model-immediate-response"


def is_stateless(request: Message) -> bool:
    return VERSION_KEY in request.meta


def era_params(request: Message) -> dict[str, Members]:
    """The params that put a request of our own in the same era as `request`."""
    meta = request.meta
    if VERSION_KEY not in meta:
        return {}
    return {
        "_meta": {key: meta[key] for key in (VERSION_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY) if key in meta}
    }


def own_result(request: Message, result: dict[str, object]) -> Message:
    """A result that the guard gives itself, in the era of `request`."""
    return response(request.id, {**result, "resultType": "complete"} if is_stateless(request) else result)
