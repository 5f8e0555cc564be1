"""Every place where a message names a request, for parts that join several id spaces into one.

Each reader gives None for a message that has no such place. Each writer returns a copy, and is
for a message in which its reader found something.
"""

from mcp_guard.wire import codec
from mcp_guard.wire.message import Message, RequestId, as_id
from mcp_guard.wire.revisions import SUBSCRIPTION_KEY

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LISTEN = "subscriptions/listen"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"

_TOKEN_KEY = "progressToken"


def with_id(message: Message, request_id: RequestId) -> Message:
    return message.replace(id=request_id)


def progress_token(message: Message) -> RequestId | None:
    """The token under which a request asks for progress, or a notification reports it."""
    if message.is_request:
        return as_id(codec.get(message.meta, _TOKEN_KEY))
    return as_id(message.param(_TOKEN_KEY)) if message.method == PROGRESS else None


def with_progress_token(message: Message, token: RequestId) -> Message:
    if message.is_request:
        return _with_meta(message, _TOKEN_KEY, token)
    return message.with_params(progressToken=token)


def cancelled_id(message: Message) -> RequestId | None:
    return as_id(message.param("requestId")) if message.method == CANCELLED else None


def with_cancelled_id(message: Message, request_id: RequestId) -> Message:
    return message.with_params(requestId=request_id)


def subscription_id(message: Message) -> RequestId | None:
    """The id of the listen request that a notification, or that request's result, belongs to."""
    return as_id(codec.get(message.meta, SUBSCRIPTION_KEY))


def with_subscription_id(message: Message, request_id: RequestId) -> Message:
    return _with_meta(message, SUBSCRIPTION_KEY, request_id)


def _with_meta(message: Message, key: str, value: RequestId) -> Message:
    meta = {**message.meta, key: value}
    if message.is_response:
        return message.replace(result={**message.result, "_meta": meta})
    return message.with_params(_meta=meta)
