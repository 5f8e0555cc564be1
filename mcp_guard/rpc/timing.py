"""Time, for code that does no I/O: steps that are due later, and pauses that grow.

Nothing here sleeps. Whoever runs the code calls `Deadlines.expire` once the clock reaches `Deadlines.next`.
"""

import math
import time
from collections.abc import Callable

Clock = Callable[[], float]
Step = Callable[[], None]


class Deadlines:
    """The steps that are due later. Each has one deadline at most, so setting it again moves it."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.clock = clock
        self.next = math.inf
        """When the earliest step is due."""
        self.on_set: Step = lambda: None
        """Lets whoever sleeps until `next` know that it may have moved."""
        self._due: dict[Step, float] = {}

    def set(self, step: Step, seconds: float) -> None:
        """Take `step` after this long."""
        self._due[step] = self.clock() + seconds
        self.next = min(self._due.values())
        self.on_set()

    def cancel(self, step: Step) -> bool:
        """Drop a step. Returns whether it was still to be taken."""
        was_due = self._due.pop(step, None) is not None
        self.next = min(self._due.values(), default=math.inf)
        return was_due

    def expire(self) -> None:
        """Take each step that is due, the earliest first."""
        now = self.clock()
        while self.next <= now:
            step = min(self._due, key=self._due.__getitem__)
            self.cancel(step)
            step()


class Backoff:
    """The pause before another try. It doubles with each failure in a row, up to `longest`."""

    def __init__(self, first: float, longest: float, clock: Clock = time.monotonic) -> None:
        self._first, self._longest, self._clock = first, longest, clock
        self._seconds, self._until = first, -math.inf

    @property
    def remaining(self) -> float:
        """The seconds that are left of the pause. With none left, a try is due."""
        return max(0.0, self._until - self._clock())

    def fail(self) -> float:
        """Begin the next pause, and return its length."""
        seconds, self._seconds = self._seconds, min(2 * self._seconds, self._longest)
        self._until = self._clock() + seconds
        return seconds

    def reset(self) -> None:
        """End the pause after a success. The next failure counts as the first."""
        self._seconds, self._until = self._first, -math.inf
