"""How long the hub waits, for the slowest of several servers and before it tries one again."""

from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar

Clock = Callable[[], float]
Member = TypeVar("Member")

PATIENCE_SECONDS = 2.5
"""How long servers with an answer are kept waiting. Each new answer starts it again, because on a
busy machine all are slow together."""

LONGEST_WAIT_SECONDS = 8.0
"""Some clients give up on a server after ten seconds."""

LONGEST_BACKOFF_SECONDS = 60.0


class Wait(Generic[Member]):
    """Ends once: when every member has reported, or else at the deadline."""

    def __init__(self, waits: "Waits", members: Collection[Member], then: Callable[[], None]) -> None:
        self.missing = set(members)
        self._waits = waits
        self._then = then
        self.deadline = self._latest = waits.clock() + LONGEST_WAIT_SECONDS

    def start(self) -> None:
        """Members may report before this."""
        self._waits.running.add(self)
        if not self.missing:
            self.end()

    def report(self, member: Member, *, answered: bool) -> None:
        """A member that failed has nothing to show, so it is no reason to hurry the others."""
        self.missing.discard(member)
        if answered:
            self.deadline = min(self._latest, self._waits.clock() + PATIENCE_SECONDS)
        if not self.missing:
            self.end()

    def end(self) -> None:
        if self in self._waits.running:
            self._waits.running.remove(self)
            self._then()


class Waits:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.running: set[Wait[Any]] = set()

    @property
    def deadline(self) -> float | None:
        return min(wait.deadline for wait in self.running) if self.running else None

    def expire(self) -> None:
        now = self.clock()
        for wait in [wait for wait in self.running if wait.deadline <= now]:
            wait.end()


class Backoff:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._seconds = 1.0
        self._until = 0.0

    @property
    def is_over(self) -> bool:
        return self._clock() >= self._until

    def begin(self) -> None:
        self._until = self._clock() + self._seconds
        self._seconds = min(2 * self._seconds, LONGEST_BACKOFF_SECONDS)
