"""The retrieval that goes on where shrunk JSON stops."""

from collections.abc import Sequence

from mcp_guard.clipping.kinds.preview import Resume
from mcp_guard.clipping.shrink import Cut
from mcp_guard.wire.text import jq_path

_MAX_PROGRAM_BYTES = 140
# What jq reads well within its limits of time and memory.
_MAX_JQ_BYTES = 40_000_000
_MAX_JQ_VALUES = 2_000_000


def jq_can_read(document: bytes) -> bool:
    if len(document) <= 2 * _MAX_JQ_VALUES:
        return True
    return len(document) <= _MAX_JQ_BYTES and document.count(b",") <= _MAX_JQ_VALUES


def by_jq(cuts: Sequence[Cut]) -> Resume | None:
    """None if nothing was cut, or the program would crowd the notice."""
    if not cuts or len((program := _program(cuts)).encode()) > _MAX_PROGRAM_BYTES:
        return None
    return {"jq": program}


def beside(resume: Resume, cuts: Sequence[Cut]) -> Resume | None:
    """The retrieval for the next largest cut, where `resume` is a slice for the largest alone."""
    if len(cuts) < 2 or not str(resume.get("jq")).endswith(":]"):
        return None
    second = cuts[1]
    if second.unit == "items":  # an item that is shown in part is what the first retrieval is for
        second = second._replace(resume=second.kept)
    program = by_jq([second])
    return program and {**resume, **program}


def _program(cuts: Sequence[Cut]) -> str:
    main = cuts[0]
    if main.lost_bytes * 10 < sum(cut.lost_bytes for cut in cuts):
        # Many small cuts: no one slice makes up for them.
        shared = main.path
        while any(cut.path[: len(shared)] != shared for cut in cuts):
            shared = shared[:-1]
        return jq_path(shared)
    place = jq_path(main.path)
    if main.unit == "keys":
        return f"{place}|to_entries[{main.resume}:]"
    return f"{place}[{main.resume}:]" if main.resume or main.unit == "items" else place
