"""What `call` and `check` share: a short visit to a server, with a person watching."""

import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, Generic, TypeVar

import anyio

from mcp_guard.cli.terminal import complain
from mcp_guard.config.model import Config
from mcp_guard.guard.record import CallRecord
from mcp_guard.runtime import loop
from mcp_guard.runtime.assembly import open_service
from mcp_guard.runtime.session import RequestFailed, Session, converse
from mcp_guard.transports.endpoint import Endpoint

T = TypeVar("T")

_current: "ContextVar[Visit[Any]]" = ContextVar("visit")


@dataclass
class Visit(Generic[T]):
    config: Config
    talk: Callable[[Session], Awaitable[T]]
    prefix: str | None = None
    """Put a hub before the one server, as `run` does where there are several. This is its name there."""
    result: T | None = None
    failure: str = ""
    records: list[CallRecord] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """What the guard logged, but for what the failure says again."""
        return [line for line in self.logged if line not in self.failure]

    async def run(self, child_stderr: IO[bytes] | None = None) -> None:
        """Connect and talk. Visits that overlap need a task each, by which their log lines are told apart."""
        _current.set(self)
        async with open_service(
            self.config, observe=self.records.append, child_stderr=child_stderr
        ) as service:
            serve: Callable[[Endpoint], Awaitable[object]] = service.serve
            if self.prefix is not None:
                from mcp_guard.runtime.hub import run_hub

                serve = partial(
                    run_hub, servers={self.prefix: serve}, retrieval_tool=self.config.retrieval_tool
                )
            try:
                await converse(serve, self._talk)
            except RequestFailed as error:
                self.failure = self.failure or str(error)

    async def _talk(self, session: Session) -> None:
        self.result = await self.talk(session)


def run_visits(work: Callable[[], Awaitable[None]]) -> bool:
    """Returns False if a signal cut the work short. Either way, every server has ended."""

    async def until_signalled() -> bool:
        scope = anyio.CancelScope()
        async with loop.stop_signals(scope.cancel):
            with scope:
                await work()
        if scope.cancel_called:
            complain("interrupted")
        return not scope.cancel_called

    logging.getLogger("mcp_guard").addFilter(_hold_as_note)
    return loop.run(until_signalled)


def _hold_as_note(record: logging.LogRecord) -> bool:
    """Keep a log line for its visit's report. A warning, such as where to sign in, cannot wait for that."""
    visit = _current.get(None)
    if visit is not None and "is left out" in str(record.msg) and isinstance(record.args, tuple):
        visit.failure = str(record.args[-1])  # the hub goes on without the server, and only logs why
        return False
    if visit is None or record.levelno > logging.INFO:
        return True
    visit.logged.append(record.getMessage())
    return False
