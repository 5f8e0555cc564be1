"""Streamable HTTP and SSE: `server` serves clients, and `client` reaches a remote server."""

import importlib
import threading

import anyio.to_thread

_one_at_a_time = threading.Lock()  # two threads in one circle of imports can each see half a module
_loaded: set[str] = set()


async def preload(module: str) -> None:
    """Import a module in a thread. The SDK takes most of a second, and other calls should go on."""
    if module not in _loaded:
        await anyio.to_thread.run_sync(_load, module)


def _load(module: str) -> None:
    with _one_at_a_time:
        importlib.import_module(module)
        _loaded.add(module)
