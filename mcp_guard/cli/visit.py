"""What `call` and `check` share: a short visit to a server, with a person watching."""

import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import IO, Generic, TypeVar

import anyio

from mcp_guard.cli.terminal import complain
from mcp_guard.config.model import Config
from mcp_guard.guard.record import CallRecord
from mcp_guard.runtime import loop
from mcp_guard.runtime.assembly import open_service
from mcp_guard.runtime.session import RequestFailed, Session, converse

T = TypeVar("T")

_notes: ContextVar[list[str]] = ContextVar("notes")


@dataclass
class Visit(Generic[T]):
    config: Config
    talk: Callable[[Session], Awaitable[T]]
    result: T | None = None
    failure: str = ""
    records: list[CallRecord] = field(default_factory=list)
    _logged: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """What the guard logged, but for what the failure says again."""
        return [line for line in self._logged if line not in self.failure]

    async def run(self, child_stderr: IO[bytes] | None = None) -> None:
        """Give each visit a task of its own, as that is how their log lines are told apart."""
        _notes.set(self._logged)
        async with open_service(
            self.config, observe=self.records.append, child_stderr=child_stderr
        ) as service:
            try:
                await converse(service.serve, self._talk)
            except RequestFailed as error:
                self.failure = str(error)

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
    """A warning, such as where to sign in, cannot wait for the report."""
    notes = _notes.get(None)
    if notes is None or record.levelno > logging.INFO:
        return True
    notes.append(record.getMessage())
    return False
