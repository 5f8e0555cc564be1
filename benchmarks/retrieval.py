"""Reading a clipped original back, and what it costs to keep one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import orjson

from benchmarks import routes, shapes
from benchmarks.cases import Case, Result, text
from benchmarks.clients import Json
from benchmarks.samples import expect, longest_wait, round_trip
from benchmarks.scratch import Site
from benchmarks.tables import Table, Wanted, growth, show, verdict
from benchmarks.timing import Figure, Sample, compare

_SCALES = {"3 MB": 1, "30 MB": 10}
_MOST_GROWTH = 12
_MOST_COST_OF_KEEPING = 1.25
_TOOL = "read_clipped_bench"


@dataclass(frozen=True)
class Read:
    shape: Callable[[int], Case]
    plan: Callable[[str], tuple[Json, str]]
    """From the original: the call's arguments, and what its data must hold."""
    most_milliseconds: float


def _range(original: str) -> tuple[Json, str]:
    offset = len(original) * 2 // 3
    return {"offset": offset}, original[offset : offset + 8192]


def _line(original: str) -> tuple[Json, str]:
    return {"line": original.split("\n").index(shapes.ERROR_LINE) + 1}, shapes.ERROR_LINE


def _group_by(original: str) -> tuple[Json, str]:
    counts = Counter(row["status"] for row in orjson.loads(original)["rows"])
    program = ".rows | group_by(.status) | map([.[0].status, length])"
    return {"jq": program}, orjson.dumps(sorted(counts.items())).decode()


_READS = {
    "range": Read(shapes.plain_text, _range, 10),
    "range by line": Read(shapes.plain_text, _line, 10),
    "grep for a word": Read(shapes.plain_text, lambda _: ({"grep": "ERROR"}, shapes.ERROR_LINE), 10),
    "grep for a pattern": Read(
        shapes.plain_text, lambda _: ({"grep": "(?i)error|fatal"}, shapes.ERROR_LINE), 10
    ),
    "section by name": Read(
        shapes.of_kind(shapes.source), lambda _: ({"section": "total_999"}, "total_999("), 50
    ),
    "jq group-by": Read(shapes.json_text, _group_by, 400),
}


def run(wanted: Wanted) -> list[Table]:
    reads = Table(["", *_SCALES, "growth", "target", "holds"], "One retrieval call, in ms:")
    for label, read in _READS.items():
        if wanted(label):
            usual, tenfold = _measure(read, beside_small_calls=False)
            failed = isinstance(usual, str) or isinstance(tenfold, str)
            worst = (
                "failed" if failed else max(usual / read.most_milliseconds, tenfold / usual / _MOST_GROWTH)
            )
            target = f"under {read.most_milliseconds}, and at most x{_MOST_GROWTH}"
            cells = show(usual), show(tenfold), growth(usual, tenfold), target, verdict(worst, at_most=1)
            reads.add(label, *cells, of_guard=[usual, tenfold])

    waits = Table(["", *_SCALES], "The longest wait of a small call during a retrieval, in ms:")
    for label in ("grep for a pattern", "jq group-by"):
        if wanted(f"wait during {label}"):
            figures = _measure(_READS[label], beside_small_calls=True)
            waits.add(f"wait during {label}", *map(show, figures), of_guard=figures)

    keeping = Table(["", "`--no-retain`", "default", "ratio", "target", "holds"], "A clipped call, in ms:")
    for label, shape in (("keeping 3 MB text", shapes.plain_text), ("keeping 3 MB JSON", shapes.json_text)):
        if wanted(label):
            without, kept = _cost_of_keeping(shape(1))
            ratio = "failed" if isinstance(without, str) or isinstance(kept, str) else kept / without
            target = f"at most {_MOST_COST_OF_KEEPING}", verdict(ratio, at_most=_MOST_COST_OF_KEEPING)
            keeping.add(label, show(without), show(kept), show(ratio), *target, of_guard=[without, kept])
    return [reads, waits, keeping]


def _measure(read: Read, *, beside_small_calls: bool) -> list[Figure]:
    def set_up(tool: str) -> Sample:
        case = site.cases[tool]
        client = routes.guard(site, "--name", "bench")
        arguments, expected = read.plan(text(case.result))

        def check(result: Result) -> None:
            data = result["content"][0]["text"]
            expect(not result.get("isError") and expected in data, f"{expected!r:.80}, not {data!r:.200}")

        def sample() -> float:
            """Each read is the first of a fresh original, as a model's mostly is."""
            _, clipped = client.call(tool, case.arguments)
            case.check(clipped)
            call = {
                "name": _TOOL,
                "arguments": {"id": clipped["_meta"]["mcp-guard/clipped"]["id"], **arguments},
            }
            if beside_small_calls:
                return longest_wait(site, client, call, check)()
            milliseconds, result = client.request("tools/call", call)
            check(result)
            return milliseconds

        return sample

    cases = {f"x{scale}": read.shape(scale) for scale in _SCALES.values()}
    with Site({**cases, "small": shapes.small()}) as site:
        rounds = 3 if read.plan is _group_by else 7
        return [
            *compare(
                {tool: partial(set_up, tool) for tool in cases}, rounds=rounds, turn_seconds=0.1
            ).values()
        ]


def _cost_of_keeping(case: Case) -> list[Figure]:
    def set_up(flag: str) -> Sample:
        return round_trip(site, routes.guard(site, flag), "tool")

    with Site({"tool": case}) as site:
        flags = {flag: partial(set_up, flag) for flag in ("--no-retain", "--retain")}
        return [*compare(flags, rounds=11, turn_seconds=0.15).values()]
