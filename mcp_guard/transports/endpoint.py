"""What every transport has in common, on either side of the guard: its interface, and its time to end."""

from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from mcp_guard.wire.message import Packet, Received, RequestId

HIGH_WATER_BYTES = 16 << 20
"""`drain` waits while more than this is queued for a peer."""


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
