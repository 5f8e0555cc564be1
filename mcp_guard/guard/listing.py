"""The guard's own `tools/list`, for calls that need a schema which it lacks or doubts.

Calls wait for it briefly or not at all: after a listing fails or is late, none is waited for
until it arrives or a pause has passed.
"""

from collections.abc import Callable, Mapping
from functools import partial

from mcp_guard.guard.actions import Log, Wake
from mcp_guard.guard.connection import Connection
from mcp_guard.wire import codec
from mcp_guard.wire.message import Failure, Message
from mcp_guard.wire.revisions import era_params

WAIT_SECONDS = 3.0
PAUSE_SECONDS = 30.0
MOST_PAGES = 1000


class Listing:
    def __init__(self, connection: Connection, on_done: Callable[[], None]) -> None:
        self._link, self._catalog = connection.link, connection.catalog
        self._out, self._clock = connection.out, connection.clock
        self._on_done = on_done
        self._awaited: str | None = None
        self._cursors: set[str] = set()
        self._paused_until = float("-inf")

    @property
    def worth_trying(self) -> bool:
        return self._clock() >= self._paused_until

    def start(self, cause: Message) -> None:
        self._catalog.mark_stale()
        self._cursors = set()
        self._awaited = self._ask(era_params(cause), self._cursors)
        self._out.append(Wake(WAIT_SECONDS, self._awaited))

    def wake(self, token: str) -> None:
        if token == self._awaited:
            self._finish("was not answered in time")

    def reset(self) -> None:
        """The upstream is gone, and the next may have other tools."""
        self._catalog.mark_stale()
        self._awaited, self._paused_until = None, float("-inf")

    def _ask(self, params: Mapping[str, object], cursors: set[str]) -> str:
        return self._link.ask("tools/list", params, partial(self._take_page, params, cursors))

    def _take_page(self, params: Mapping[str, object], cursors: set[str], page: Message | Failure) -> None:
        if cursors is not self._cursors:  # a later listing has taken over
            return
        if isinstance(page, Failure) or "tools" not in page.result:
            self._finish("failed")
            return
        self._catalog.learn(page)
        cursor = codec.get(page.result, "nextCursor")
        if not isinstance(cursor, str):
            self._finish(None)
        elif cursor in cursors or len(cursors) >= MOST_PAGES:
            self._finish("does not end")
        else:
            cursors.add(cursor)
            self._ask({**params, "cursor": cursor}, cursors)

    def _finish(self, problem: str | None) -> None:
        self._paused_until = float("-inf") if problem is None else self._clock() + PAUSE_SECONDS
        if self._awaited is not None:
            self._awaited = None
            if problem is not None:
                self._out.append(Log(f"the server's tools/list {problem}, so calls go on unvalidated"))
            self._on_done()
