"""Set up the process for relaying: the event loop, the log and the signals."""

import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio

from mcp_guard.system import descriptors, processes

T = TypeVar("T")

_SWITCH_SECONDS = 0.0005
"""How soon a thread that clips a huge result lets the loop relay a small one."""


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if not line.isprintable():  # a tool's name is someone else's text
            line = line.encode("unicode_escape").decode()
        descriptors.write_stderr(f"mcp-guard: {line}\n")


def run(main: Callable[[], Awaitable[T]]) -> T:
    logger = logging.getLogger("mcp_guard")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)
    sys.setswitchinterval(_SWITCH_SECONDS)
    return anyio.run(main, backend_options={"use_uvloop": sys.platform != "win32"})


@asynccontextmanager
async def stop_signals(on_signal: Callable[[], None]) -> AsyncIterator[None]:
    """While the block runs, SIGTERM, SIGINT and SIGHUP call `on_signal` and do nothing else."""
    with anyio.open_signal_receiver(*processes.STOP_SIGNALS) as signals:

        async def watch() -> None:
            async for _ in signals:
                on_signal()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            yield
            tasks.cancel_scope.cancel()
