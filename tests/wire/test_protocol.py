import json

import pytest

from mcp_guard.wire import protocol
from mcp_guard.wire.message import notification, request, response
from mcp_guard.wire.parse import parse
from mcp_guard.wire.protocol import SUBSCRIPTION_KEY


def test_a_new_id_leaves_every_value_exact():
    rest = b'"method":"m","params":{"arguments":{"a":12345678901234567890123,"a":0.10000000000000000001}}}'
    renamed = parse(b'{"jsonrpc":"2.0","id":1,' + rest).replace(id="x")
    assert renamed.raw == b'{"jsonrpc":"2.0","id":"x",' + rest


def test_a_mended_message_is_still_known_as_one():
    mended = parse(b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"n":NaN,"_meta":{"progressToken":1}}}')
    assert protocol.with_progress_token(mended.replace(id=2), 2).mended


def test_a_request_keeps_its_progress_token_in_its_meta():
    asking = request(1, "tools/call", {"name": "t", "_meta": {"progressToken": 0, "other": True}})
    assert protocol.progress_token(asking) == 0
    assert json.loads(protocol.with_progress_token(asking, "p").raw)["params"] == {
        "name": "t",
        "_meta": {"progressToken": "p", "other": True},
    }


def test_a_progress_notification_keeps_its_token_in_its_params():
    report = notification(protocol.PROGRESS, {"progressToken": "p", "progress": 1})
    assert protocol.progress_token(report) == "p"
    assert json.loads(protocol.with_progress_token(report, 7).raw)["params"] == {
        "progressToken": 7,
        "progress": 1,
    }


def test_a_cancellation_can_name_another_request():
    cancel = notification(protocol.CANCELLED, {"requestId": 1, "reason": "late"})
    assert protocol.cancelled_id(cancel) == 1
    assert json.loads(protocol.with_cancelled_id(cancel, 9).raw)["params"] == {
        "requestId": 9,
        "reason": "late",
    }


@pytest.mark.parametrize(
    "message",
    [notification("n", {"_meta": {SUBSCRIPTION_KEY: 1}}), response(1, {"_meta": {SUBSCRIPTION_KEY: 1}})],
)
def test_a_subscription_id_is_found_in_notifications_and_results(message):
    assert protocol.subscription_id(message) == 1
    assert protocol.with_subscription_id(message, 5).raw == message.raw.replace(b'Id":1', b'Id":5')


@pytest.mark.parametrize(
    "message",
    [
        notification("other", {"progressToken": 1, "requestId": 1}),
        notification(protocol.PROGRESS, {"progressToken": True}),
        notification(protocol.CANCELLED, [1]),
        request(1, "m", {"_meta": 5}),
        request(1, "m", {"_meta": {"progressToken": {}, SUBSCRIPTION_KEY: None}}),
    ],
)
def test_what_only_looks_like_an_id_is_not_one(message):
    assert {
        protocol.progress_token(message),
        protocol.cancelled_id(message),
        protocol.subscription_id(message),
    } == {None}
