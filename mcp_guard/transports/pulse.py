"""A wake-up call that can be used again and again.

It stands on a bare asyncio future because it is on the path of every message, where an event
with checkpoints would cost more than the guard's own work.
"""

import asyncio


class Pulse:
    def __init__(self) -> None:
        self._waiters: list[asyncio.Future[None]] = []

    def wait(self) -> "asyncio.Future[None]":
        """Done at the next `fire`. Await it in a loop that checks the condition."""
        waiter = asyncio.get_running_loop().create_future()
        if self._waiters:
            self._waiters = [other for other in self._waiters if not other.done()]
        self._waiters.append(waiter)
        return waiter

    def fire(self) -> None:
        while self._waiters:
            waiter = self._waiters.pop(0)
            if not waiter.done():
                waiter.set_result(None)
