"""Ways to wait on the event loop: for a wake-up that comes again and again, and for what can only block.

`Wakeup` stands on a bare asyncio future because it is on the path of every message, where an event
with checkpoints would cost more than the guard's own work.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress


class Wakeup:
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


def when_done(wait: Callable[[], bool], then: Callable[[], object]) -> None:
    """Call `then` on the event loop if `wait` returns True.

    The thread is its own, as the wait may last as long as the guard, and must not hold up its exit.
    """
    loop = asyncio.get_running_loop()

    def watch() -> None:
        if wait():
            with suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(then)

    threading.Thread(target=watch, daemon=True).start()
