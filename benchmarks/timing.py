"""Time several contenders fairly: in turn, round after round, so that all meet the same noise."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import NoReturn

HANG_SECONDS = 20

Sample = Callable[[], float]
"""Does the thing once, checks its answer off the clock, and returns the figure."""

Figure = float | str
"""A median, or the word for why there is none: `hangs`, `exits` or `wrong`."""


class Failed(Exception):
    def __init__(self, word: str, detail: str) -> None:
        super().__init__(detail)
        self.word = word


def compare(
    contenders: Mapping[str, Callable[[], Sample]],
    *,
    rounds: int,
    turn_seconds: float = 0,
    warm_up: bool = True,
) -> dict[str, Figure]:
    """Each contender is a function that sets it up. Its figure is the median of its turns' medians."""
    samples: dict[str, Sample] = {}
    failures: dict[str, str] = {}
    turns: dict[str, list[float]] = {name: [] for name in contenders}

    def set_up(name: str) -> None:
        samples[name] = contenders[name]()
        if warm_up:
            samples[name]()

    def take_turn(name: str) -> None:
        end = time.perf_counter() + turn_seconds
        figures = [samples[name]()]
        while time.perf_counter() < end:
            figures.append(samples[name]())
        turns[name].append(median(figures))

    names = list(contenders)
    for number, step in enumerate([set_up, *[take_turn] * rounds]):
        first = number % len(names)  # so that none always goes first
        for name in names[first:] + names[:first]:
            if name not in failures and (failure := _attempt(partial(step, name))):
                print(f"  {name}: {failure.word}: {failure}", file=sys.stderr)
                failures[name] = failure.word
    return {name: failures.get(name) or median(turns[name]) for name in names}


def _attempt(step: Callable[[], None]) -> Failed | None:
    try:
        with _time_limit():
            step()
    except Failed as failure:
        return failure
    except ConnectionError as error:
        return Failed("exits", str(error))
    return None


@contextmanager
def _time_limit() -> Iterator[None]:
    """By a signal, so that the timed reads need no timeout of their own."""

    def give_up(*_: object) -> NoReturn:
        raise Failed("hangs", f"no answer in {HANG_SECONDS} s")

    handler = signal.signal(signal.SIGALRM, give_up)
    timer = signal.setitimer(signal.ITIMER_REAL, HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000
