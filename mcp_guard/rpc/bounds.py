"""What bounds waiting, retrying and remembering: deadlines, pauses that grow, and tables that forget.

Nothing here sleeps. Whoever runs the code calls `Deadlines.expire` once the clock reaches `Deadlines.next`.
"""

import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

Clock = Callable[[], float]
Step = Callable[[], None]
K = TypeVar("K")
V = TypeVar("V")


class Deadlines:
    """The steps that are due later. Each has one deadline at most, so setting it again moves it."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.clock = clock
        self.on_set: Step = lambda: None
        """Lets whoever sleeps until `next` know that it may have moved."""
        self._due: dict[Step, float] = {}

    @property
    def next(self) -> float:
        """When the earliest step is due."""
        return min(self._due.values(), default=math.inf)

    def set(self, step: Step, seconds: float) -> None:
        """Take `step` after this long."""
        self._due[step] = self.clock() + seconds
        self.on_set()

    def cancel(self, step: Step) -> None:
        self._due.pop(step, None)

    def expire(self) -> None:
        """Take each step that is due, the earliest first."""
        now = self.clock()
        for step in sorted(self._due, key=self._due.__getitem__):
            if self._due.get(step, math.inf) <= now:  # an earlier step may have moved or cancelled it
                del self._due[step]
                step()


class Backoff:
    """The pause before another try. It doubles with each failure in a row, up to `longest`."""

    def __init__(
        self, first: float, longest: float, clock: Clock = time.monotonic, *, steady: float = math.inf
    ) -> None:
        """A try that lasts for `steady` seconds before it fails counts as a success."""
        self._first, self._longest, self._clock, self._steady = first, longest, clock, steady
        self._seconds, self._until = first, -math.inf

    @property
    def remaining(self) -> float:
        """The seconds that are left of the pause. With none left, a try is due."""
        return max(0.0, self._until - self._clock())

    def fail(self) -> float:
        """Begin the next pause, and return its length."""
        if self._clock() - self._until > self._steady:
            self.reset()
        seconds, self._seconds = self._seconds, min(2 * self._seconds, self._longest)
        self._until = self._clock() + seconds
        return seconds

    def reset(self) -> None:
        """End the pause after a success. The next failure counts as the first."""
        self._seconds, self._until = self._first, -math.inf


class BoundedDict(OrderedDict[K, V]):
    """Forgets its oldest key once it has more than `most`."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        if len(self) > self._most:
            self.popitem(last=False)
