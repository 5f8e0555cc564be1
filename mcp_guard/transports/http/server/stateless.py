"""What a POST of the stateless era must pass before it reaches the shared upstream."""

from collections.abc import Mapping

from mcp.shared import inbound

from mcp_guard.transports.http.param_headers import HEADER_MISMATCH
from mcp_guard.transports.http.server.exchange import HttpExchange, HttpRefusal
from mcp_guard.transports.http.server.shared import Shared
from mcp_guard.transports.http.tool_schemas import ToolSchemas
from mcp_guard.wire import codec, ids
from mcp_guard.wire.message import INVALID_PARAMS, METHOD_NOT_FOUND, Message, Received
from mcp_guard.wire.revisions import CAPABILITIES_KEY, STATELESS_REVISIONS, VERSION_KEY

# These would act on another client's request, or on the connection that all of them share.
_NOT_FORWARDED = (ids.CANCELLED, ids.PROGRESS, "notifications/initialized")


def checked(exchange: HttpExchange, received: Received) -> Message:
    """The one request or notification in a body, if its headers agree with it."""
    if not isinstance(received, Message) or received.is_response:
        raise HttpRefusal(400, "in this protocol revision a body is one request or one notification")
    rejection = _rejection(received, exchange.headers)
    if rejection is not None:
        raise HttpRefusal(
            400, rejection.message, code=rejection.code, request_id=received.id, data=rejection.data
        )
    if received.method == "initialize":  # it would put the shared upstream into the other era
        text = "this protocol revision has no initialize"
        raise HttpRefusal(404, text, code=METHOD_NOT_FOUND, request_id=received.id)
    if received.method == ids.LISTEN and not exchange.accepts_events:
        raise HttpRefusal(406, "a subscription needs Accept: text/event-stream", request_id=received.id)
    return received


async def post(shared: Shared, exchange: HttpExchange, message: Message) -> None:
    if not message.is_request:
        named = exchange.headers.get(inbound.MCP_METHOD_HEADER, message.method)
        if message.method == named and message.method not in _NOT_FORWARDED:
            shared.inbox.put(message)
        await exchange.reply(202)
        return
    if message.method == "tools/call" and (text := await _mismatch(shared.schemas, message, exchange)):
        raise HttpRefusal(400, text, code=HEADER_MISMATCH, request_id=message.id)
    await shared.ask(exchange, message)


async def _mismatch(schemas: ToolSchemas, call: Message, exchange: HttpExchange) -> str | None:
    """A client may have listed the tools through another replica, or long ago.

    So they are listed before the first call, and again before one is refused.
    """
    if schemas.was_refreshed and schemas.mismatch(call, exchange.headers) is None:
        return None
    await schemas.refresh(call)
    return schemas.mismatch(call, exchange.headers)


def _rejection(message: Message, headers: Mapping[str, str]) -> inbound.InboundLadderRejection | None:
    if not message.is_request:
        version = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, "")
        return inbound.unsupported_protocol_version_rejection(version, STATELESS_REVISIONS)
    # The rules look at only these few fields, so the arguments stay undecoded.
    meta = message.meta
    params = {"_meta": {key: codec.get(meta, key) for key in (VERSION_KEY, CAPABILITIES_KEY) if key in meta}}
    if name_key := inbound.NAME_BEARING_METHODS.get(message.method or ""):
        params[name_key] = message.param(name_key)
    verdict = inbound.classify_inbound_request(
        {"method": message.method, "params": params},
        headers=headers,
        supported_modern_versions=STATELESS_REVISIONS,
    )
    if isinstance(verdict, inbound.InboundLadderRejection):
        return verdict
    if not isinstance(verdict.client_capabilities, dict):
        return inbound.InboundLadderRejection(INVALID_PARAMS, f"{CAPABILITIES_KEY} must be an object")
    return None
