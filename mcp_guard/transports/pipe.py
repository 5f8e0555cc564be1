"""An Endpoint on two descriptors, with one message a line: a client's stdio, or a server's.

`PolledPipe` reads and writes in the event loop's own callbacks, so a message costs one read and one
write. `ThreadedPipe` serves where the loop cannot watch a descriptor: files, terminals, and Windows.
"""

import asyncio
import os
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import IO

import anyio

from mcp_guard.system import descriptors
from mcp_guard.transports import budget
from mcp_guard.transports.endpoint import HIGH_WATER_BYTES, Closed, Inbox, Wakeup
from mcp_guard.wire.framing import LineReader, one_line
from mcp_guard.wire.message import Packet, Received
from mcp_guard.wire.parse import NO_MEMORY

_PIPE_BYTES = 1 << 16
"""What an ordinary pipe holds."""
_LARGE_CHUNK_BYTES = 1 << 18
_HANG_UP_POLL_SECONDS = 0.1


class PipeEndpoint(ABC):
    """The queues and their limits. A subclass moves the bytes, and closes the two files."""

    def __init__(
        self,
        reader: IO[bytes],
        writer: IO[bytes],
        limit: int,
        on_eof: Callable[[], None],
        on_broken: Callable[[], None],
        sender: budget.Sender,
    ) -> None:
        """The owner closes `inbox` when it knows why the peer has gone, and calls `close` at the end."""
        self.inbox = Inbox()
        self.has_ended = False
        """Whether `receive` has raised Closed."""
        self.is_parsing = False
        """Whether a large line has been read, and is not yet in the inbox."""
        self._loop = asyncio.get_running_loop()
        self._budget, self._sender = budget.in_flight(), sender
        self._waiting: asyncio.Task[None] | None = None
        """What reading is paused for, where that is not room in the inbox."""
        self._reader, self._writer = reader, writer
        self._read_fd, self._write_fd = reader.fileno(), writer.fileno()
        self._on_eof, self._on_broken = on_eof, on_broken
        self._lines = LineReader(limit)
        self._read_bytes = _PIPE_BYTES
        self._forced_bytes = 0
        """How much more to read although the inbox is full."""
        self._unsent = budget.SendQueue()
        self._sent, self._stopped_reading = Wakeup(), Wakeup()
        self._paused = self._at_eof = self._broken = False
        self._start()

    async def receive(self) -> Received:
        if self._paused and not self.inbox.full:
            self._resume()
        try:
            return await self.inbox.take()
        except Closed:
            self.has_ended = True
            raise

    def send(self, packet: Packet) -> None:
        if self._broken:
            return
        line = one_line(packet)
        was_idle = not self._unsent.size
        if len(line) >= _PIPE_BYTES:
            descriptors.widen_pipe(self._write_fd)
        self._unsent.add(line, packet.claim, after=b"\n")
        if was_idle:
            self._write_soon()

    async def drain(self) -> None:
        while self._unsent.size > HIGH_WATER_BYTES:
            await self._sent.wait()

    async def flush(self, patience: float) -> bool:
        """Wait for as long as the peer goes on reading. Returns whether nothing is left."""
        while self._unsent.size:
            with anyio.move_on_after(patience) as waiting:
                await self._sent.wait()
            if waiting.cancelled_caught:
                return False
        return True

    async def wait_for_hang_up(self) -> None:
        """Wait until the peer has closed its end, even behind data that there is no room to read."""
        while not (self._at_eof or (self._paused and descriptors.has_hung_up(self._read_fd))):
            await (anyio.sleep(_HANG_UP_POLL_SECONDS) if self._paused else self._stopped_reading.wait())

    def read_what_is_left(self) -> bool:
        """Take in all that an exited peer wrote. Returns False if some of it may be still to come."""
        self._forced_bytes = 2 * descriptors.WIDE_PIPE_BYTES
        if not self.is_parsing:
            self._stop_waiting()
        if self._paused:
            self._resume()
        return self._at_eof

    def stop_writing(self) -> None:
        """Drop what is unsent, and let the peer see the end of its input."""
        if not self._broken:
            self._broken = True
            self._unsent.clear()
            self._close_writer()
            self._sent.fire()

    def close(self) -> None:
        self._at_eof = True
        self._stop_waiting()
        self._lines = LineReader(0)  # lets go of a line that never ended
        self._close_reader()
        self.stop_writing()

    def _resume(self) -> None:
        if not self._at_eof and self._waiting is None:
            self._paused = False
            self._read_soon()

    def _take(self, chunk: bytes) -> None:
        """Put what was read in the inbox. An empty chunk is the end."""
        if len(chunk) > _PIPE_BYTES // 2:
            descriptors.widen_pipe(self._read_fd)
        # A large buffer is slow to allocate, so it is only asked for in the midst of a large message.
        self._read_bytes = _PIPE_BYTES if chunk.endswith(b"\n") else _LARGE_CHUNK_BYTES
        self._forced_bytes -= len(chunk)
        frame, may_wait = self._lines.frame, self._forced_bytes <= 0
        if frame.held_bytes > budget.SLOW_TO_PARSE_BYTES and may_wait and b"\n" in chunk:
            self.is_parsing = True
            self._wait_for(partial(self._parse_in_thread, chunk))
            return
        for received in self._lines.feed(chunk) if chunk else self._lines.finish():
            self.inbox.put(received)
        if not chunk or (self.inbox.full and may_wait):
            self._paused, self._at_eof = True, not chunk
            self._stopped_reading.fire()
            if not chunk:
                self._on_eof()
        elif frame.size and may_wait and not self._budget.has_room(frame, self._sender):
            self._wait_for(partial(self._budget.wait_for_room, frame, self._sender))

    async def _parse_in_thread(self, chunk: bytes) -> None:
        for received in await budget.parse_in_thread(self._lines.frame, partial(self._lines.feed, chunk)):
            self.inbox.put(received)
        self.is_parsing = False

    def _wait_for(self, step: Callable[[], Awaitable[None]]) -> None:
        async def then_read_on() -> None:
            await step()
            self._waiting = None
            if self._forced_bytes > 0:
                self.read_what_is_left()
            elif not self.inbox.full:
                self._resume()

        self._paused, self._waiting = True, self._loop.create_task(then_read_on())
        self._stopped_reading.fire()

    def _stop_waiting(self) -> None:
        if self._waiting is not None:
            self._waiting.cancel()
        self._waiting, self.is_parsing = None, False

    def _break(self) -> None:
        if not self._broken:
            self.stop_writing()
            self._on_broken()

    @abstractmethod
    def _start(self) -> None: ...
    @abstractmethod
    def _read_soon(self) -> None: ...
    @abstractmethod
    def _write_soon(self) -> None: ...
    @abstractmethod
    def _close_reader(self) -> None: ...
    @abstractmethod
    def _close_writer(self) -> None: ...


class PolledPipe(PipeEndpoint):
    def read_what_is_left(self) -> bool:
        super().read_what_is_left()
        while not self._paused and not self._at_eof and self._read():
            pass
        return not self.is_parsing

    def _start(self) -> None:
        descriptors.set_blocking(self._read_fd, False)
        descriptors.set_blocking(self._write_fd, False)
        self._read_soon()

    def _read_soon(self) -> None:
        self._loop.add_reader(self._read_fd, self._read)

    def _read(self) -> bool:
        """Read once. Returns False if there was nothing to read."""
        try:
            chunk = os.read(self._read_fd, self._read_bytes)
        except BlockingIOError:
            return False
        except MemoryError:  # nothing was read, and this makes room for the next try
            if self._lines.frame.held_bytes:
                self._lines.frame.drop(NO_MEMORY)
            return False
        except OSError:
            chunk = b""
        self._take(chunk)
        if self._paused:
            self._loop.remove_reader(self._read_fd)
        return True

    def _write_soon(self) -> None:
        self._write()
        if self._unsent.size:
            self._loop.add_writer(self._write_fd, self._write_when_ready)

    def _write_when_ready(self) -> None:
        self._write()
        if not self._unsent.size and not self._broken:
            self._loop.remove_writer(self._write_fd)
        self._sent.fire()

    def _write(self) -> None:
        try:
            while self._unsent.size:
                self._unsent.drop(os.write(self._write_fd, self._unsent.peek()))
        except BlockingIOError:
            pass
        except OSError:
            self._break()

    def _close_reader(self) -> None:
        self._loop.remove_reader(self._read_fd)
        self._reader.close()

    def _close_writer(self) -> None:
        self._loop.remove_writer(self._write_fd)
        self._writer.close()


class ThreadedPipe(PipeEndpoint):
    """Each direction has a thread, which makes one blocking call at a time when the loop asks for it.

    Each thread closes its own file, as Windows holds up a close until a read or write of that file ends.
    """

    def _start(self) -> None:
        self._reads: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._writes: queue.SimpleQueue[memoryview | None] = queue.SimpleQueue()
        for work in (self._keep_reading, self._keep_writing):
            threading.Thread(target=work, daemon=True).start()
        self._read_soon()

    def _read_soon(self) -> None:
        self._reads.put(self._read_bytes)

    def _write_soon(self) -> None:
        self._writes.put(self._unsent.peek()[:_LARGE_CHUNK_BYTES])  # in pieces, so that `flush` sees progress

    def _close_reader(self) -> None:
        self._reads.put(None)

    def _close_writer(self) -> None:
        self._writes.put(None)

    def _keep_reading(self) -> None:
        with self._reader, suppress(RuntimeError):  # the loop has ended
            while size := self._reads.get():
                try:
                    chunk = os.read(self._read_fd, size)
                except MemoryError:  # nothing was read
                    self._reads.put(_PIPE_BYTES)
                    continue
                except OSError:
                    chunk = b""
                self._loop.call_soon_threadsafe(self._on_read, chunk)

    def _keep_writing(self) -> None:
        with self._writer, suppress(RuntimeError):
            while data := self._writes.get():
                try:
                    self._loop.call_soon_threadsafe(self._on_written, os.write(self._write_fd, data))
                except OSError:
                    self._loop.call_soon_threadsafe(self._break)
                del data  # or an idle thread would keep a whole message alive

    def _on_read(self, chunk: bytes) -> None:
        if not self._at_eof:
            self._take(chunk)
            if not self._paused:
                self._read_soon()

    def _on_written(self, written: int) -> None:
        if not self._broken:
            self._unsent.drop(written)
            if self._unsent.size:
                self._write_soon()
            self._sent.fire()


def open_pipe(
    reader: IO[bytes],
    writer: IO[bytes],
    limit: int,
    sender: budget.Sender,
    *,
    on_eof: Callable[[], None],
    on_broken: Callable[[], None],
) -> PipeEndpoint:
    can_poll = descriptors.can_poll(reader.fileno()) and descriptors.can_poll(writer.fileno())
    return (PolledPipe if can_poll else ThreadedPipe)(reader, writer, limit, on_eof, on_broken, sender)
