"""Both kinds of pipe endpoint, on real pipes and sockets."""

import os
import select
import socket
import sys
from io import FileIO

import anyio
import pytest

from mcp_guard.system.descriptors import has_hung_up
from mcp_guard.transports.endpoint import Closed
from mcp_guard.transports.memory import Mailbox
from mcp_guard.transports.pipe import PolledPipe, ThreadedPipe
from mcp_guard.wire.parse import parse

pytestmark = pytest.mark.anyio

NOTE = b'{"jsonrpc":"2.0","method":"note","params":{"data":"%b"}}'


class Peer:
    """The other ends of an endpoint's two pipes."""

    def __init__(self, kind):
        ours, theirs = os.pipe()
        self.writer, reader = FileIO(theirs, "w"), FileIO(ours)
        theirs, ours = os.pipe()
        self.reader = open(theirs, "rb")  # noqa: SIM115 - the fixture closes it
        self.broken = anyio.Event()
        self.pipe = kind(reader, FileIO(ours, "w"), 1 << 30, self._on_eof, self.broken.set)

    def _on_eof(self):
        self.pipe.inbox.close(Closed("eof"))


@pytest.fixture(params=[ThreadedPipe] if sys.platform == "win32" else [ThreadedPipe, PolledPipe])
async def peer(request):
    peer = Peer(request.param)
    yield peer
    peer.pipe.close()
    peer.writer.close()
    peer.reader.close()


@pytest.fixture
def small_inbox(monkeypatch):
    monkeypatch.setattr(Mailbox, "full", property(lambda inbox: bool(inbox._packets)))


async def fill(peer):
    """Leave one message in the inbox, which is then full, and another in the pipe."""
    peer.writer.write(NOTE % b"first" + b"\n")
    while not peer.pipe.inbox.full:  # noqa: ASYNC110
        await anyio.sleep(0.001)
    peer.writer.write(NOTE % b"second" + b"\n")


async def test_messages_of_any_size_leave_whole_and_in_order(peer):
    lines = [NOTE % (b"x" * size) for size in (0, 3_000_000, 1, 70_000)]
    for line in lines:
        peer.pipe.send(parse(line))
    assert [await anyio.to_thread.run_sync(peer.reader.readline) for _ in lines] == [
        line + b"\n" for line in lines
    ]
    assert await peer.pipe.flush(10)


async def test_a_last_line_without_an_end_arrives(peer):
    peer.writer.write(NOTE % b"last")
    peer.writer.close()
    assert (await peer.pipe.receive()).raw == NOTE % b"last"
    with pytest.raises(Closed):
        await peer.pipe.receive()


async def test_a_flush_gives_up_on_a_peer_that_does_not_read(peer):
    peer.pipe.send(parse(NOTE % (b"x" * 3_000_000)))
    assert not await peer.pipe.flush(0.02)


async def test_a_write_to_a_closed_pipe_is_reported(peer):
    peer.reader.close()
    peer.pipe.send(parse(NOTE % b""))
    await peer.broken.wait()


@pytest.mark.usefixtures("small_inbox")
async def test_a_hang_up_is_seen_behind_unread_data_with_posix_alone(peer, monkeypatch):
    monkeypatch.delattr(select, "POLLRDHUP", raising=False)  # as on macOS
    await fill(peer)
    with anyio.move_on_after(0.02) as waiting:
        await peer.pipe.wait_for_hang_up()
    assert waiting.cancelled_caught
    peer.writer.close()
    await peer.pipe.wait_for_hang_up()
    assert peer.pipe.inbox.closed is None
    assert [(await peer.pipe.receive()).raw for _ in range(2)] == [NOTE % b"first", NOTE % b"second"]


@pytest.mark.usefixtures("small_inbox")
async def test_what_an_exited_peer_wrote_is_read_though_the_inbox_is_full(peer):
    await fill(peer)
    peer.writer.close()
    peer.pipe.read_what_is_left()
    while peer.pipe.inbox.closed is None:  # noqa: ASYNC110
        await anyio.sleep(0.001)
    assert [(await peer.pipe.receive()).raw for _ in range(2)] == [NOTE % b"first", NOTE % b"second"]


@pytest.mark.skipif(sys.platform == "win32", reason="Node gives a child pipes there")
def test_a_socket_that_is_closed_for_writing_has_hung_up():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"unread")
        assert not has_hung_up(ours.fileno())
        theirs.shutdown(socket.SHUT_WR)
        assert has_hung_up(ours.fileno())
