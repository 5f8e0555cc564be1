from types import SimpleNamespace

import pytest

from mcp_guard.wire import codec
from mcp_guard.wire.framing import LineReader, one_line
from mcp_guard.wire.message import INVALID_REQUEST, PARSE_ERROR, Batch, Failure, Message
from mcp_guard.wire.parse import MOST_BATCHED, parse


def answer(result):
    return b'{"jsonrpc":"2.0","id":1,"result":%b}' % result


def test_a_message_keeps_its_bytes_and_its_unknown_keys():
    frame = b'{ "x": [1.50], "params": {"n": 1e400}, "method": "new/thing", "jsonrpc": "2.0", "id": 1.0 }'
    message = parse(frame)
    assert (message.raw, message.id, message.method, message.mended) == (frame, 1, "new/thing", False)
    assert (
        message.replace(id="b").raw
        == b'{"x":[1.50],"params":{"n":1e400},"method":"new/thing","jsonrpc":"2.0","id":"b"}'
    )


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (rb'"a\ud83d b"', "a\ufffd b"),
        (rb'"\uDE00\ud83d\uDE00\ud83d"', "\ufffd😀\ufffd"),
        (rb'["\\ud83d", "\ud83d"]', ["\\ud83d", "\ufffd"]),
        (b'"a\xff\xe2\x82"', "a\ufffd\ufffd"),
        (b'[NaN, -Infinity, Infinity, -1, "NaN \\" Infinity"]', [None, None, None, -1, 'NaN " Infinity']),
    ],
)
def test_near_json_is_read_mended_and_keeps_its_bytes(sent, read):
    frame = answer(b'{"v":%b}' % sent)
    message = parse(frame)
    assert (codec.get(message.result, "v"), message.mended, message.raw) == (read, True, frame)
    assert message.replace(id=2).mended


def test_what_is_too_deep_to_parse_becomes_a_string_and_nothing_is_lost():
    deep = b"[" * 100_000 + b'"]"' + b"]" * 100_000
    value, depth = codec.get(parse(answer(b'{"v":%b}' % deep)).result, "v"), 0
    while isinstance(value, list):
        value, depth = value[0], depth + 1
    assert depth < 100
    assert value.encode() == deep[depth:-depth]


@pytest.mark.parametrize(
    ("frame", "request_id", "is_request", "code"),
    [
        (b"Server listening", None, False, PARSE_ERROR),
        (b'DEBUG sent {"jsonrpc":"2.0","id":1,"result":{}}', None, False, PARSE_ERROR),
        (b"42", None, False, INVALID_REQUEST),
        (b"[]", None, False, INVALID_REQUEST),
        (b'{"id":7,"msg":"a log line"}', None, False, INVALID_REQUEST),
        (b'{"level":30,"method":"GET"}', None, True, INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":7}', 7, False, INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', None, True, INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":"a","result":{"content":[{"id":9}', "a", False, PARSE_ERROR),
        (b'{"result":{"text":"raw\ttab"},"jsonrpc":"2.0","id":8}', 8, False, PARSE_ERROR),
        (b'{"method":"m","params":{oops},"jsonrpc":"2.0","id":8}', 8, True, PARSE_ERROR),
    ],
)
def test_what_is_not_a_message_is_a_failure_with_its_id_if_it_shows_one(frame, request_id, is_request, code):
    failure = parse(frame)
    assert isinstance(failure, Failure)
    assert (failure.id, failure.is_request, failure.code) == (request_id, is_request, code)


def test_each_element_of_a_batch_stands_or_fails_alone():
    batch = parse(b"[%b, 5]" % answer(b"{}"))
    assert isinstance(batch, Batch)
    assert [type(element) for element in batch.elements] == [Message, Failure]


def test_only_the_element_that_needed_it_counts_as_mended():
    batch = parse(b"[%b,%b]" % (answer(b"1"), answer(rb'"\ud83d"')))
    assert [element.mended for element in batch.elements] == [False, True]


def test_a_batch_may_be_as_long_as_the_limit():
    def batch(count):
        return parse(b" [%b]\r" % b", ".join([answer(b"[{},{}]")] * count))

    assert len(batch(MOST_BATCHED).elements) == MOST_BATCHED
    refused = batch(MOST_BATCHED + 1)
    assert (refused.reason, refused.is_batch) == ("it is a batch of more than 10000 messages", True)


@pytest.mark.parametrize("result", [b"%b", b'{"_meta":%b}', b'[],"more":%b'])
def test_an_outer_object_with_too_many_keys_fails_its_request(result):
    wide = b"{%b}" % b",".join(b'"%d":0' % key for key in range(codec.MOST_KEYS + 1))
    failure = parse(answer(result % wide))
    assert (failure.id, failure.reason) == (1, "its outer objects have more than 50000 keys")
    assert isinstance(parse(answer(b'{"structuredContent":%b}' % wide)), Message)


@pytest.mark.parametrize("step", [1, 7, 10_000])
def test_lines_are_read_the_same_however_they_arrive(step):
    huge = b'{"result":{"text":"%b"},"id":5,"jsonrpc":"2.0"}' % (b"x" * 5000)
    stream = b"\xef\xbb\xbf%b\n\n \r\n%b\r\n%b" % (answer(b"1"), huge, answer('"\u2028"'.encode()))
    reader = LineReader(2000)
    found = [
        item for start in range(0, len(stream), step) for item in reader.feed(stream[start : start + step])
    ]
    first, oversized, last = found + reader.finish()
    assert (first.raw, last.fields["result"]) == (answer(b"1"), "\u2028")
    assert (oversized.id, oversized.reason) == (5, "it is larger than max_message_bytes (2000)")


def test_a_message_of_exactly_the_limit_passes():
    frame = answer(b'"%b"' % (b"x" * 2000))
    assert isinstance(LineReader(len(frame)).feed(frame + b"\n")[0], Message)
    assert isinstance(LineReader(len(frame) - 1).feed(frame + b"\n")[0], Failure)


def test_a_message_on_several_lines_is_sent_on_one():
    assert (
        one_line(parse(b'{\r\n"jsonrpc":"2.0",\n"method":"a\\nb"}')) == b'{"jsonrpc":"2.0","method":"a\\nb"}'
    )


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_a_frame_for_which_there_is_no_memory_costs_only_its_own_request():
    reader = LineReader(10**6)
    reader.feed(answer(b"1")[:-2])
    reader.frame._buffer = SimpleNamespace(write=raising(MemoryError))
    lost, following = reader.feed(b"1}\n%b\n" % answer(b"2"))
    assert (lost.id, lost.reason, following.raw) == (
        1,
        "the guard has too little memory for it",
        answer(b"2"),
    )


@pytest.mark.parametrize(
    ("error", "word"), [(MemoryError, "memory"), (KeyError("secret"), "raised KeyError")]
)
def test_an_exception_in_parsing_costs_only_its_own_request(error, word, monkeypatch):
    monkeypatch.setattr(codec, "envelope", raising(error))
    failure = parse(answer(b"1"))
    assert failure.id == 1 and word in failure.reason and "secret" not in failure.reason
