"""Measurements that more than one section makes."""

from collections.abc import Callable

from benchmarks.cases import Result
from benchmarks.clients import Client, Json
from benchmarks.scratch import Command, Site
from benchmarks.timing import Failed, Sample


def round_trip(site: Site, client: Client, tool: str, *, capped: bool = True) -> Sample:
    case = site.cases[tool]
    client.list_tools()

    def sample() -> float:
        milliseconds, result = client.call(tool, case.arguments)
        case.check(result, capped=capped)
        return milliseconds

    return sample


def longest_wait(site: Site, client: Client, slow_call: Json, check: Callable[[Result], None]) -> Sample:
    """The slowest of the small calls that are made, one after another, while a slow call is open."""
    small = site.cases["small"]
    small_call = {"name": f"{client.prefix}small", "arguments": small.arguments}

    def sample() -> float:
        slow_id, _ = client.send("tools/call", slow_call)
        longest, slow_result = 0.0, None
        while slow_result is None:
            _, left = client.send("tools/call", small_call)
            answer_id, arrived, result = client.receive()
            if answer_id == slow_id:
                slow_result = result
                _, arrived, result = client.receive()
            small.check(result)
            longest = max(longest, arrived - left)
        check(slow_result)
        return longest * 1000

    return sample


def whole_command(site: Site, command: Command, expected: str) -> float:
    milliseconds, output = site.run(command)
    expect(expected in output, f"{expected!r} in the output")
    return milliseconds


def expect(holds: object, what: str) -> None:
    if not holds:
        raise Failed("wrong", f"expected {what}")
