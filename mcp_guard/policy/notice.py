"""The one notice on a shortened result.

Its sentences are taken in order of need for as long as they fit, each in the fullest form that
does. The first always fits.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcp_guard.policy.marks import mark
from mcp_guard.policy.paths import abridge, jq_path
from mcp_guard.policy.resume import Resume, beside
from mcp_guard.policy.shrink import Cut, Shrunk
from mcp_guard.policy.sketch import sketches
from mcp_guard.wire import codec

MAX_NOTICE_BYTES = 999


class Retrieval(NamedTuple):
    """Where an original was really stored."""

    tool: str
    id: str


@dataclass(frozen=True, slots=True)
class Loss:
    """What one view of a result is missing."""

    cut_bytes: int
    resume: Resume
    """The retrieval that goes on where the view stops."""
    shrunk: Shrunk | None = None
    dropped_blocks: int = 0
    also: Resume | None = None
    """A second retrieval, for a part that the first does not lead on to."""


@dataclass(frozen=True, slots=True)
class Notice:
    loss: Loss
    retrieval: Retrieval | None
    narrowing: Sequence[str] = ()
    """The tool's own arguments that make its result smaller."""
    argument_cuts: Sequence[Cut] = ()
    subject: str = "This result"
    flagged_as_error: bool = False

    def text(self, limit: int, size: Callable[[bytes], int] = len) -> bytes:
        notice = mark(self.loss.cut_bytes)
        for forms in self._sentences():
            longer = (b"%b %b" % (notice, form.encode()) for form in forms)
            notice = next((candidate for candidate in longer if size(candidate) <= limit), notice)
        return notice

    def _sentences(self) -> Iterator[Iterable[str]]:
        loss = self.loss
        cuts = loss.shrunk.cuts if loss.shrunk else []
        if self.flagged_as_error:
            yield ["The call itself succeeded; isError only means that structuredContent had to be left out."]
        is_whole = loss.shrunk is not None and not cuts and not loss.dropped_blocks
        if is_whole:
            yield ["To fit, the JSON above lost its white space and any duplicate keys, and nothing else."]
        else:
            yield [
                f"{self.subject} is partial: do not write it back, "
                "and do not repeat a state-changing action just to see its output."
            ]
        if self.argument_cuts:
            yield [
                f"The arguments were cut too, before the call ran ({describe_cuts(self.argument_cuts, 1)})."
            ]
        if self.retrieval is not None:
            call = f"{self.retrieval.tool} {codec.dumps({'id': self.retrieval.id, **loss.resume}).decode()}"
            wanted = "original" if is_whole else "rest"
            yield [f"For the {wanted} call {call} (it can also grep).", f"Next: {call}"]
            if (also := loss.also or beside(loss.resume, cuts)) is not None:
                yield [f"More was cut: call it with {codec.dumps(also).decode()} too."]
        if is_whole:
            return
        if loss.dropped_blocks or any(cut.unit != "bytes" for cut in cuts):
            yield ["Any cursor or next page continues after the omitted items, not the shown ones."]
        advice = "Or narrow the query" if self.retrieval else "The rest was not kept: narrow the query"
        yield [f"{advice} with {', '.join(self.narrowing)}."] * bool(self.narrowing) + [f"{advice}."]
        if loss.dropped_blocks:
            yield [f"Left out: {loss.dropped_blocks} more text block{'s' * (loss.dropped_blocks > 1)}."]
        if cuts:
            yield [f"Shown: {describe_cuts(cuts, most)}." for most in (3, 1)]
        if loss.shrunk is not None:
            yield (f"Shape: {sketch}" for sketch in sketches(loss.shrunk))


def describe_cuts(cuts: Sequence[Cut], most: int) -> str:
    named = [f"{abridge(jq_path(cut.path), 48)}: {cut.kept} of {cut.total} {cut.unit}" for cut in cuts[:most]]
    return "; ".join(named + [f"{len(cuts) - most} more cut"] * (len(cuts) > most))
