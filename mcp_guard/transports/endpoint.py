"""What every transport has in common, on either side of the guard.

That is its interface, the queue of what it has received, and its time to end.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import anyio

from mcp_guard.wire.message import Failure, Packet, Received, RequestId

HIGH_WATER_BYTES = 16 << 20
"""`drain` waits while more than this is queued for a peer."""
_PACKET_OVERHEAD_BYTES = 512


class Closed(Exception):
    """The peer is gone, or could not be reached."""

    def __init__(self, reason: str, *, unrun: Collection[RequestId] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        """A clause that names the cause, such as "the server exited with status 3". No secrets."""
        self.unrun = unrun
        """Requests that the peer is known to have turned away, and that may be sent again."""


class Endpoint(Protocol):
    async def receive(self) -> Received:
        """The peer's next packet. Raises Closed after the last one. Cancelling it loses nothing."""

    def send(self, packet: Packet) -> None:
        """Queue a packet, in order. Never waits and never raises: `receive` reports a lost peer."""

    async def drain(self) -> None:
        """Wait until little is queued, or the peer is gone. This is what bounds memory."""


Connect = Callable[[], AbstractAsyncContextManager[Endpoint]]
"""Opens a connection to an upstream, anew on each call. Entering it may raise Closed."""


class ShutdownBudget:
    """The time that a connection has to end once its client has left, and each step's share of it.

    The steps come in this order: `answers`, `grace` twice for the upstream, and `last_read`.
    """

    seconds = 10.0

    @property
    def answers(self) -> float:
        """How long requests may still wait for their answers."""
        return self.seconds * 0.5

    @property
    def grace(self) -> float:
        """How long a peer has to act on being told to stop, as by a closed stdin or SIGTERM."""
        return self.seconds * 0.1

    @property
    def last_read(self) -> float:
        """How long the client may leave its last answers unread."""
        return self.seconds * 0.3

    @property
    def relay(self) -> float:
        """How long a relay has to end by itself. One whose server does not read never would."""
        return self.seconds - self.last_read


SHUTDOWN = ShutdownBudget()
"""Read a share when the wait begins, so that a test can shorten them all through `seconds`."""


class Wakeup:
    """A signal that comes again and again.

    It stands on a bare asyncio future because it is on the path of every message, where an event with
    checkpoints would cost more than the guard's own work.
    """

    def __init__(self) -> None:
        self._waiters: list[asyncio.Future[None]] = []

    def wait(self) -> "asyncio.Future[None]":
        """Done at the next `fire`. Await it in a loop that checks the condition."""
        waiter = asyncio.get_running_loop().create_future()
        if self._waiters:
            self._waiters = [other for other in self._waiters if not other.done()]
        self._waiters.append(waiter)
        return waiter

    async def until(self, condition: Callable[[], object], seconds: float = math.inf) -> None:
        """Wait until the condition holds, but no longer than `seconds`. It is checked after each `fire`."""
        if not condition():
            with anyio.move_on_after(seconds):
                while not condition():
                    await self.wait()

    def fire(self) -> None:
        while self._waiters:
            waiter = self._waiters.pop(0)
            if not waiter.done():
                waiter.set_result(None)


class Inbox:
    """What a peer has sent: a queue of packets that knows its size, and ends with a reason."""

    def __init__(self) -> None:
        self._packets: deque[tuple[Received, int]] = deque()
        self._bytes = 0
        self._changed = Wakeup()
        self.closed: Closed | None = None

    @property
    def full(self) -> bool:
        return self._bytes > HIGH_WATER_BYTES

    def put(self, packet: Received) -> None:
        if self.closed is None:
            weight = _PACKET_OVERHEAD_BYTES + (0 if isinstance(packet, Failure) else len(packet.raw))
            self._packets.append((packet, weight))
            self._bytes += weight
            self._changed.fire()

    def close(self, closed: Closed) -> None:
        """Take no more packets. What is already queued can still be taken."""
        self.closed = self.closed or closed
        self._changed.fire()

    async def take(self) -> Received:
        while not self._packets:
            if self.closed is not None:
                raise self.closed
            await self._changed.wait()
        packet, weight = self._packets.popleft()
        self._bytes -= weight
        self._changed.fire()
        return packet

    async def wait_for_room(self) -> None:
        while self.full and self.closed is None:
            await self._changed.wait()
