import math

from mcp_guard.rpc.bounds import Backoff, BoundedDict, Deadlines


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
    deadlines.cancel(cancelled)
    deadlines.cancel(cancelled)
    now = 3
    deadlines.expire()
    assert (taken, deadlines.next) == (["a", "b"], 9)
    now = 9
    deadlines.expire()
    assert (taken, deadlines.next) == (["a", "b", "m"], math.inf)


def test_a_due_step_can_still_be_cancelled_or_moved_by_an_earlier_one():
    now, taken = 0, []
    deadlines = Deadlines(lambda: now)
    moved, cancelled = (lambda name=name: taken.append(name) for name in "mc")
    deadlines.set(lambda: (deadlines.cancel(cancelled), deadlines.set(moved, 5)), 1)
    deadlines.set(moved, 2)
    deadlines.set(cancelled, 2)
    now = 3
    deadlines.expire()
    assert (taken, deadlines.next) == ([], 8)


def test_a_try_that_lasted_counts_as_a_success():
    now = 0
    backoff = Backoff(1, 8, lambda: now, steady=30)
    assert [backoff.fail(), backoff.fail()] == [1, 2]
    now += 2 + 30
    assert backoff.fail() == 4
    now += 4 + 31
    assert backoff.fail() == 1


def test_a_bounded_dict_forgets_its_oldest_key_and_only_for_a_new_one():
    table = BoundedDict(2)
    table["a"] = table["b"] = table["b"] = 1
    assert list(table) == ["a", "b"]
    table.setdefault("c", 2)
    assert list(table) == ["b", "c"]
