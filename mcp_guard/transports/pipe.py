"""An Endpoint on two descriptors that the event loop can watch: the fast path of stdio.

It reads and writes in the loop's own callbacks, so a message costs one read and one write.
"""

import asyncio
import os
from collections import deque
from collections.abc import Callable

import anyio

from mcp_guard.system import descriptors
from mcp_guard.transports.endpoint import HIGH_WATER_BYTES
from mcp_guard.transports.memory import Mailbox
from mcp_guard.transports.waiting import Wakeup
from mcp_guard.wire.framing import LineReader, one_line
from mcp_guard.wire.message import Packet, Received

_PIPE_BYTES = 1 << 16
"""What an ordinary pipe holds."""
_LARGE_READ_BYTES = 1 << 18


class PipeEndpoint:
    def __init__(
        self,
        reader: int,
        writer: int,
        limit: int,
        *,
        on_eof: Callable[[], None],
        on_broken: Callable[[], None],
    ) -> None:
        """The owner closes `inbox` when it knows why the peer has gone, and calls `detach` at the end."""
        self.inbox = Mailbox()
        self._loop = asyncio.get_running_loop()
        self._reader, self._writer = reader, writer
        self._on_eof, self._on_broken = on_eof, on_broken
        self._lines = LineReader(limit)
        self._read_bytes = _PIPE_BYTES
        self._unsent: deque[memoryview] = deque()
        self._unsent_bytes = 0
        self._sent = Wakeup()
        self._paused = self._at_eof = self._broken = self._widened = False
        descriptors.set_blocking(reader, False)
        descriptors.set_blocking(writer, False)
        self._loop.add_reader(reader, self._read)

    async def receive(self) -> Received:
        if self._paused and not self.inbox.full and not self._at_eof:
            self._paused = False
            self._loop.add_reader(self._reader, self._read)
        return await self.inbox.take()

    def send(self, packet: Packet) -> None:
        if self._broken:
            return
        line = one_line(packet)
        was_idle = not self._unsent
        self._unsent_bytes += len(line) + 1
        if len(line) < _PIPE_BYTES:
            self._unsent.append(memoryview(line + b"\n"))
        else:
            descriptors.widen_pipe(self._writer)
            self._unsent += (memoryview(line), memoryview(b"\n"))
        if was_idle and not self._write():
            self._loop.add_writer(self._writer, self._write_when_ready)

    async def drain(self) -> None:
        while self._unsent_bytes > HIGH_WATER_BYTES:
            await self._sent.wait()

    async def flush(self, patience: float) -> bool:
        """Wait for as long as the peer goes on reading. Whether nothing is left."""
        while self._unsent_bytes:
            with anyio.move_on_after(patience) as waiting:
                await self._sent.wait()
            if waiting.cancelled_caught:
                return False
        return True

    def read_what_is_left(self) -> None:
        """For a peer that has exited, while some child of its own may hold the pipe open."""
        while not self._at_eof and self._read():
            pass

    def stop_writing(self) -> None:
        if not self._broken:
            self._broken = True
            self._loop.remove_writer(self._writer)
            self._unsent.clear()
            self._unsent_bytes = 0
            self._sent.fire()

    def detach(self) -> None:
        self._at_eof = True
        self._loop.remove_reader(self._reader)
        self.stop_writing()

    def _read(self) -> bool:
        """Whether to read again at once."""
        try:
            chunk = os.read(self._reader, self._read_bytes)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        if len(chunk) > _PIPE_BYTES // 2 and not self._widened:
            self._widened = True
            descriptors.widen_pipe(self._reader)
        # A large buffer is slow to allocate, so it is only asked for in the midst of a large message.
        self._read_bytes = _PIPE_BYTES if chunk.endswith(b"\n") else _LARGE_READ_BYTES
        for received in self._lines.feed(chunk) if chunk else self._lines.finish():
            self.inbox.put(received)
        if not chunk or self.inbox.full:
            self._paused, self._at_eof = True, not chunk
            self._loop.remove_reader(self._reader)
            if not chunk:
                self._on_eof()
        return not self._paused

    def _write(self) -> bool:
        """Whether all was written, or never will be."""
        try:
            while self._unsent:
                written = os.write(self._writer, self._unsent[0])
                self._unsent_bytes -= written
                if written < len(self._unsent[0]):
                    self._unsent[0] = self._unsent[0][written:]
                    return False
                self._unsent.popleft()
        except BlockingIOError:
            return False
        except OSError:
            self.stop_writing()
            self._on_broken()
        return True

    def _write_when_ready(self) -> None:
        if self._write():
            self._loop.remove_writer(self._writer)
        self._sent.fire()
