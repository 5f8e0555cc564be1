"""The one interface that every transport has, on either side of the guard."""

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
