"""Wait for something that can only be waited for by blocking."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress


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
