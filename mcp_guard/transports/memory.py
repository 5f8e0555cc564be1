"""Two endpoints joined in memory, for parts of one process that talk as client and server."""

from collections import deque

from mcp_guard.transports.endpoint import HIGH_WATER_BYTES, Closed
from mcp_guard.transports.waiting import Wakeup
from mcp_guard.wire.message import Failure, Packet, Received

_PACKET_OVERHEAD_BYTES = 512


class Mailbox:
    """A queue of packets that knows its size, and ends with a reason."""

    def __init__(self) -> None:
        self._packets: deque[Received] = deque()
        self._bytes = 0
        self._changed = Wakeup()
        self.closed: Closed | None = None

    @property
    def full(self) -> bool:
        return self._bytes > HIGH_WATER_BYTES

    def put(self, packet: Received) -> None:
        if self.closed is None:
            self._packets.append(packet)
            self._bytes += _weight(packet)
            self._changed.fire()

    def close(self, closed: Closed) -> None:
        """What is already queued can still be taken."""
        self.closed = self.closed or closed
        self._changed.fire()

    async def take(self) -> Received:
        while not self._packets:
            if self.closed is not None:
                raise self.closed
            await self._changed.wait()
        was_full = self.full
        packet = self._packets.popleft()
        self._bytes -= _weight(packet)
        if was_full:
            self._changed.fire()
        return packet

    async def wait_for_room(self) -> None:
        while self.full and self.closed is None:
            await self._changed.wait()


class MemoryEndpoint:
    def __init__(self, inbox: Mailbox, outbox: Mailbox) -> None:
        self._inbox = inbox
        self._outbox = outbox

    async def receive(self) -> Received:
        return await self._inbox.take()

    def send(self, packet: Packet) -> None:
        self._outbox.put(packet)

    async def drain(self) -> None:
        await self._outbox.wait_for_room()

    def close(self, reason: str = "the connection was closed") -> None:
        """Stop sending, as by closing a pipe. Answers can still be received."""
        self._outbox.close(Closed(reason))


def pair() -> tuple[MemoryEndpoint, MemoryEndpoint]:
    there, back = Mailbox(), Mailbox()
    return MemoryEndpoint(back, there), MemoryEndpoint(there, back)


def _weight(packet: Received) -> int:
    return _PACKET_OVERHEAD_BYTES + (0 if isinstance(packet, Failure) else len(packet.raw))
