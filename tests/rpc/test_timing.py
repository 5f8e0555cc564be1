import math

from mcp_guard.rpc.timing import Backoff, Deadlines


def test_the_pause_doubles_up_to_a_ceiling_and_a_success_resets_it():
    now = 0
    backoff = Backoff(1, 5, lambda: now)
    assert backoff.remaining == 0
    assert [backoff.fail() for _ in range(5)] == [1, 2, 4, 5, 5]
    now = 2
    assert backoff.remaining == 3
    backoff.reset()
    assert (backoff.remaining, backoff.fail()) == (0, 1)


def test_steps_are_taken_in_the_order_of_their_deadlines_unless_moved_or_cancelled():
    now, taken = 0, []
    deadlines = Deadlines(lambda: now)
    a, b, moved, cancelled = (lambda name=name: taken.append(name) for name in "abmc")
    for step, seconds in [(b, 3), (a, 2), (moved, 1), (cancelled, 1), (moved, 9)]:
        deadlines.set(step, seconds)
    assert [deadlines.cancel(cancelled), deadlines.cancel(cancelled)] == [True, False]
    now = 3
    deadlines.expire()
    assert (taken, deadlines.next) == (["a", "b"], 9)
    now = 9
    deadlines.expire()
    assert (taken, deadlines.next) == (["a", "b", "m"], math.inf)
