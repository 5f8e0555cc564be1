"""What it costs to keep an original, to remember its preview, and to check a write.

These are steps inside one process, as most are too short to show in a round trip.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple
from unittest import mock

import orjson

from benchmarks import shapes
from benchmarks.samples import expect
from benchmarks.tables import Table, Wanted, show, verdict
from benchmarks.timing import Sample, compare, milliseconds_since
from mcp_guard.arguments.targets import target_of
from mcp_guard.arguments.writeback import could_write_back
from mcp_guard.clipping.call import Call
from mcp_guard.clipping.outputs import Measured
from mcp_guard.clipping.views import Original
from mcp_guard.config.settings import Settings
from mcp_guard.guard.actions import Cap
from mcp_guard.retrieval.stores import Store, new_id, open_store
from mcp_guard.runtime.originals import Originals
from mcp_guard.tools.catalog import Tool
from mcp_guard.wire.codec import Raw
from mcp_guard.wire.message import Message
from mcp_guard.wire.parse import parse

_PATH = "/data/records.json"
_DEFAULTS = Settings()


class Step(NamedTuple):
    label: str
    set_up: Callable[[Store], Sample]
    most_milliseconds: float | None = None


def run(wanted: Wanted) -> list[Table]:
    table = Table(["", "ms", "target", "holds"], "Steps of the store and the write-back check:")
    for label, set_up, most in _steps():
        if wanted(label):
            with ExitStack() as stack:
                cache = stack.enter_context(tempfile.TemporaryDirectory())
                stack.enter_context(mock.patch.dict(os.environ, XDG_CACHE_HOME=cache))
                store = stack.enter_context(open_store(None, _DEFAULTS.store_max_bytes, 3600))
                figure = compare({label: partial(set_up, store)}, rounds=9, turn_seconds=0.02)[label]
            target = (f"under {most}", verdict(figure, at_most=most)) if most else ("", "")
            table.add(label, show(figure), *target, of_guard=[figure])
    return [table]


def _steps() -> Iterator[Step]:
    yield Step("storing 20 KB", partial(_storing, 20_000, until_written=False))
    yield Step("storing 3 MB, until the clip goes on", partial(_storing, 3_000_000, until_written=False), 1)
    yield Step("storing 3 MB, until it is on disk", partial(_storing, 3_000_000, until_written=True))
    for kind, make in (("JSON", shapes.json_list), ("source", shapes.source)):
        for size in (8, 128):
            yield Step(f"remembering a preview of {size} KiB of {kind}", partial(_remembering, make, size), 1)
    whole = shapes.json_list(1_000_000)
    yield Step(
        "checking a write of 100 bytes", partial(_checking, whole, shapes.source(99)[:60], False), 0.005
    )
    yield Step("checking a write of 1 KB", partial(_checking, whole, shapes.source(1000), False))
    yield Step(
        "checking a write of 1 MB of new text", partial(_checking, whole, shapes.source(10**6), False), 10
    )
    yield Step("checking a write of a whole 1 MB original", partial(_checking, whole, whole, False), 10)
    yield Step("refusing a write of 1 MB of a 3 MB original", partial(_checking, whole * 3, whole, True), 10)


def _timed(step: Callable[[], object], expected: object) -> float:
    start = time.perf_counter()
    outcome = step()
    milliseconds = milliseconds_since(start)
    expect(bool(outcome) is expected, f"an outcome that is {expected}")
    return milliseconds


def _storing(size: int, store: Store, *, until_written: bool) -> Sample:
    original = Original(shapes.log(size).encode(), (), None, True, _DEFAULTS.max_tool_result_bytes)

    def sample() -> float:
        key = new_id()
        put = _timed(partial(store.put, key, original), True)
        written = _timed(store.close, False)  # it waits for the writers, and the store stays usable
        expect(bool(store.fetch(key, 0, 1)), "a stored original")
        return put + written * until_written

    return sample


def _remembering(make: Callable[[int], str], kibibytes: int, store: Store) -> Sample:
    originals = Originals(store, "", "read_clipped", _DEFAULTS)
    cap = _read(make(3_000_000), Settings(preview_bytes=kibibytes << 10))
    measured = Measured(cap.message, cap.method, cap.call)
    [original], [excerpts] = measured.originals(), measured.clip().excerpts

    def remember() -> bytes:
        note = originals.shown.note_clip(
            new_id(), "", target_of(cap.call.arguments), original, excerpts, 3600
        )
        store.add_note(note or b"")
        return note or b""

    return partial(_timed, remember, True)


def _checking(whole: str, content: str, is_refused: bool, store: Store) -> Sample:
    originals = Originals(store, "", "read_clipped", _DEFAULTS)
    originals.cap(_read(whole, _DEFAULTS))
    call = _call({"path": _PATH, "content": content}, _DEFAULTS)
    return partial(_timed, lambda: could_write_back(call) and originals.check_write_back(call), is_refused)


def _read(text: str, settings: Settings) -> Cap:
    answer = orjson.dumps(
        {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": text}]}}
    )
    return Cap(parse(answer), "tools/call", _call({"path": _PATH}, settings), None, None)


def _call(arguments: object, settings: Settings) -> Call:
    params = {"arguments": Raw(orjson.dumps(arguments))}
    return Call(Tool("tool"), settings, (), Message(b"", {"method": "tools/call", "params": params}))
