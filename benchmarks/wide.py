"""Every shape by every route, at the usual size and at ten times that."""

import time
from collections.abc import Callable, Mapping
from functools import partial

import orjson

import mcp_guard
from benchmarks import routes, shapes
from benchmarks.cases import CAP, OPENING, Case
from benchmarks.samples import expect, longest_wait, round_trip
from benchmarks.scratch import Site
from benchmarks.tables import Table, Wanted, growth, show
from benchmarks.timing import Figure, Sample, compare, milliseconds_since

SCALES = (1, 10)

ROUTES: dict[str, routes.Route] = {
    "direct": routes.direct,
    "stdio": routes.guard,
    "/mcp": lambda site, *flags: routes.on_mcp(site, routes.listening_guard(site, *flags)),
    "/sse": lambda site, *flags: routes.on_sse(site, routes.listening_guard(site, *flags)),
    "`--url`": routes.guard_with_url,
    "two servers": routes.guard_with_servers,
}

_COMMAND_LINE, _LIBRARY = "command line", "library"
_ONE_CONNECTION = ("stdio", "/sse", "two servers")
_ARGUMENT_CAP = 1 << 20

Contenders = Mapping[str, Callable[[], Sample]]


def run(wanted: Wanted) -> list[Table]:
    legend = "in ms: at the usual size / at ten times that, and the growth."
    matrix = Table(["", *ROUTES, _COMMAND_LINE, _LIBRARY], f"One call, {legend}")
    rows = {label: partial(_calls, shape, _clip) for label, shape in shapes.RESULTS.items()}
    rows["1 MB arguments, forwarded"] = partial(
        _calls, shapes.forwarded_arguments, None, flags=("--max-argument-bytes", "16MiB")
    )
    rows["2 MB arguments, shrunk"] = partial(_calls, shapes.shrunk_arguments, _shrink)
    rows["listing 500 tools of 5 KB"] = _listings
    for label, measure in rows.items():
        if wanted(label):
            _add(matrix, label, measure)

    waits = Table(["", *_ONE_CONNECTION], f"The longest wait of a small call behind a large result, {legend}")
    for label in ("3 MB text", "3 MB JSON", "a million tiny items", "3 MB structured, with a schema"):
        if wanted(f"wait behind {label}"):
            _add(waits, f"wait behind {label}", partial(_waits, shapes.RESULTS[label]))
    return [matrix, waits]


def _add(table: Table, label: str, measure: Callable[[int], dict[str, Figure]]) -> None:
    usual, tenfold = map(measure, SCALES)
    cells = [
        f"{show(usual[name])} / {show(tenfold[name])} {growth(usual[name], tenfold[name])}"
        if name in usual
        else ""
        for name in table.headings[1:]
    ]
    table.add(label, *cells, of_guard=[*usual.values(), *tenfold.values()])


def _compare(contenders: Contenders) -> dict[str, Figure]:
    return compare(contenders, rounds=3, turn_seconds=0.03)


def _calls(
    shape: Callable[[int], Case],
    library: Callable[[Case], Sample] | None,
    scale: int,
    flags: tuple[str, ...] = (),
) -> dict[str, Figure]:
    case = shape(scale)

    def connected(name: str) -> Sample:
        return round_trip(site, ROUTES[name](site, *flags), "tool", capped=name != "direct")

    with Site({"tool": case}) as site:
        contenders = {name: partial(connected, name) for name in ROUTES}
        contenders[_COMMAND_LINE] = partial(_call_command, site, flags)
        if library:
            contenders[_LIBRARY] = partial(library, case)
        return _compare(contenders)


def _call_command(site: Site, flags: tuple[str, ...]) -> Sample:
    case = site.cases["tool"]
    command = [routes.GUARD, "call", "tool", "-", *flags, "--", *site.upstream]
    arguments = orjson.dumps(case.arguments)
    first = case.result["content"][0]
    shown = OPENING if case.oversized else first.get("text", f"[{first['type']}")

    def sample() -> float:
        milliseconds, output = site.run(command, arguments)
        expect(shown in output and ("(clipped" in output) == case.oversized, "the result and its sizes")
        return milliseconds

    return sample


def _clip(case: Case) -> Sample:
    def sample() -> float:
        start = time.perf_counter()
        result = mcp_guard.clip_result(case.result, max_bytes=CAP)
        milliseconds = milliseconds_since(start)
        case.check(result)
        return milliseconds

    return sample


def _shrink(case: Case) -> Sample:
    arguments = orjson.dumps(case.arguments).decode()

    def sample() -> float:
        start = time.perf_counter()
        shrunk = mcp_guard.shrink_arguments(arguments, max_bytes=_ARGUMENT_CAP)
        milliseconds = milliseconds_since(start)
        expect(len(shrunk) <= _ARGUMENT_CAP, "arguments within their cap")
        expect(orjson.loads(shrunk)["rows"][0] == case.arguments["rows"][0], "the first row, whole")
        return milliseconds

    return sample


def _listings(scale: int) -> dict[str, Figure]:
    tools = shapes.many_tools(500 * scale)
    last = tools[-1]["name"]

    def connected(name: str) -> Sample:
        client = ROUTES[name](site)

        def sample() -> float:
            milliseconds, names = client.list_tools()
            expect(len(names) >= len(tools) and client.prefix + last in names, "every tool")
            return milliseconds

        return sample

    def check_command() -> float:
        milliseconds, output = site.run([routes.GUARD, "check", "--", *site.upstream])
        expect(last in output, "every tool")
        return milliseconds

    with Site({}, more_tools=tools) as site:
        return _compare(
            {name: partial(connected, name) for name in ROUTES} | {_COMMAND_LINE: lambda: check_command}
        )


def _waits(shape: Callable[[int], Case], scale: int) -> dict[str, Figure]:
    case = shape(scale)

    def connected(name: str) -> Sample:
        client = ROUTES[name](site)
        client.list_tools()
        # With two servers the large result comes from the other one, so only the guard is shared.
        call = {"name": f"{client.prefix.replace('s0', 's1')}tool", "arguments": case.arguments}
        return longest_wait(site, client, call, case.check)

    with Site({"tool": case, "small": shapes.small()}) as site:
        return _compare({name: partial(connected, name) for name in _ONE_CONNECTION})
