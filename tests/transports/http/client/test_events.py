import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.transports.http.client.events import EventReader

PING = b'{"jsonrpc":"2.0","method":"ping","id":1}'
ODD = '{"jsonrpc":"2.0","id":2,"result":{"text":"a\u2028b\x85c"}}'.encode()
STREAM = (
    b"\xef\xbb\xbfdata: " + PING + b"\n\n"
    b": keep-alive\n\n"
    b"id: 1\nretry: 1500\ndata:\n\n"
    b"event: heartbeat\ndata: " + PING + b"\n\n"
    b"data: /post?session=1\nevent: endpoint\n\n"
    b"event:message\ndata:" + ODD + b"\nid: 2\n\n"
    b'data: {"jsonrpc":"2.0",\ndata: "method":"two/lines"}\n\n'
    b"id: 3\ndata: " + PING + b"\n"
)


def check(chunks):
    reader = EventReader(1024)
    found = [message.raw for chunk in chunks for message in reader.feed(chunk)]
    assert found == [PING, ODD, b'{"jsonrpc":"2.0",\n"method":"two/lines"}']
    assert (reader.last_id, reader.retry_seconds, reader.endpoint) == (b"2", 1.5, "/post?session=1")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@given(size=st.integers(1, len(STREAM)))
def test_a_stream_reads_the_same_however_it_is_cut(line_end, size):
    stream = STREAM.replace(b"\n", line_end)
    check(stream[start : start + size] for start in range(0, len(stream), size))


def test_a_half_read_event_is_forgotten_on_restart():
    reader = EventReader(1024)
    reader.feed(b'id: 1\n\nid: 2\ndata: {"jsonrpc"')
    reader.restart()
    assert [message.raw for message in reader.feed(b"data: %b\n\n" % PING)] == [PING]
    assert reader.last_id == b"1"


@pytest.mark.parametrize("start", [b'data: {"jsonrpc":"2.0","id":7,"result":"', b": ", b"id: ", b""])
def test_an_endless_line_takes_bounded_memory(start):
    reader, chunk = EventReader(1 << 16), b"x" * (1 << 16)
    reader.feed(start)
    tracemalloc.start()
    for _ in range(300):
        reader.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    *lost, after = reader.feed(b'"}\n\ndata: %b\n\n' % PING)
    assert peak < 1 << 20
    assert after.raw == PING
    assert [failure.id for failure in lost] == ([7] if start.startswith(b"data") else [])
