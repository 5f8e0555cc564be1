"""Both kinds of pipe endpoint, on real pipes and sockets."""

import os
import select
import socket
import sys
from io import FileIO
from unittest.mock import Mock

import anyio
import pytest

from mcp_guard.config.targets import Command
from mcp_guard.system.descriptors import has_hung_up
from mcp_guard.system.processes import spawn
from mcp_guard.transports import budget, stdio
from mcp_guard.transports.endpoint import Closed, Inbox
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
        self.pipe = kind(reader, FileIO(ours, "w"), 1 << 30, self._on_eof, self.broken.set, "server")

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
    monkeypatch.setattr(Inbox, "full", property(lambda inbox: bool(inbox._packets)))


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


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "SMALL_BYTES", 100)
    monkeypatch.setattr(budget, "SLOW_TO_PARSE_BYTES", 100)
    monkeypatch.setattr(budget, "TURN_SECONDS", 1000)


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await anyio.sleep(0.001)


async def send_in_two(peer, line):
    """Write most of a line, and the rest once that has been charged."""
    used = budget.in_flight().used
    peer.writer.write(line[:-5])
    await until(lambda: budget.in_flight().used > used)
    peer.writer.write(line[-5:] + b"\n")


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize("peer_exits", [False, True])
async def test_a_large_line_waits_for_its_turn_unless_its_writer_has_exited(peer, peer_exits):
    budget.in_flight().limit = 1000
    large, small = NOTE % (b"x" * 600), NOTE % b"small"
    await send_in_two(peer, large)
    held = await peer.pipe.receive()
    await send_in_two(peer, large)
    peer.writer.write(small + b"\n")
    with anyio.move_on_after(0.02) as waiting:
        await peer.pipe.receive()
    assert waiting.cancelled_caught
    if peer_exits:
        peer.pipe.read_what_is_left()
    else:
        del held
    assert [(await peer.pipe.receive()).raw for _ in range(2)] == [large, small]


@pytest.mark.usefixtures("small_budget")
async def test_a_large_message_is_charged_until_it_has_been_written(peer):
    line = NOTE % (b"x" * 3_000_000)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, peer.writer.write, line + b"\n")
        peer.pipe.send(await peer.pipe.receive())
    await anyio.sleep(0.01)
    assert budget.in_flight().used > 2_000_000
    assert await anyio.to_thread.run_sync(peer.reader.readline) == line + b"\n"
    await until(lambda: budget.in_flight().used == 0)


@pytest.mark.usefixtures("small_budget")
async def test_a_large_line_is_parsed_even_if_no_thread_can_start(peer, monkeypatch):
    monkeypatch.setattr(anyio.to_thread, "run_sync", Mock(side_effect=RuntimeError))
    await send_in_two(peer, NOTE % (b"x" * 600))
    assert (await peer.pipe.receive()).method == "note"


async def test_a_server_for_which_no_thread_can_start_is_ended_and_reported(monkeypatch):
    monkeypatch.setattr(stdio, "when_done", Mock(side_effect=RuntimeError))
    command = Command((sys.executable, "-Sc", "input()"), dict(os.environ))
    process = spawn(command, None)
    with pytest.raises(Closed, match="no thread"):
        async with stdio.open_child(command, 1000, started=process):
            pass
    assert process.returncode is not None


@pytest.mark.skipif(sys.platform == "win32", reason="Node gives a child pipes there")
def test_a_socket_that_is_closed_for_writing_has_hung_up():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"unread")
        assert not has_hung_up(ours.fileno())
        theirs.shutdown(socket.SHUT_WR)
        assert has_hung_up(ours.fileno())
