"""What every kind of text gives: a cutter, and for each budget a preview."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

LEAST_PREVIEW_BYTES = 128
"""Less room than this shows nothing worth reading, so no cutter is asked for it."""

Resume = dict[str, object]
"""The arguments of a call to the retrieval tool, but for the id, as if the text were all that is stored.

Its `part` is the jq path of a string inside JSON, where the other arguments are about that string.
"""


class Excerpt(NamedTuple):
    """A partial copy of something that a model might write back."""

    shown: bytes
    """With its marks."""
    cut_bytes: int


@dataclass(frozen=True, slots=True)
class Preview:
    text: bytes
    """The server's own lines or values, verbatim and in order, with the mark in each gap."""
    cut_bytes: int
    resume: Resume
    """The most useful next call. It must work as written."""
    map: str = ""
    """Our own words on the whole text, for the notice. At most half the budget."""
    also: Resume | None = None
    """A second call, for a part that the first does not lead on to."""
    inner: Sequence[Excerpt] = ()
    """For JSON: the strings and lists that were cut inside it, the largest first."""
    is_whole: bool = False
    """Whether JSON lost only its white space."""

    @property
    def size(self) -> int:
        return len(self.text) + len(self.map.encode())


class Cutter(Protocol):
    """One text, analysed once. It may be asked again, for a smaller preview."""

    is_document: bool
    """Whether people read such a text from start to end, as they do source code and prose."""

    def cut(self, budget: int) -> Preview:
        """A preview whose size is at most `budget`, which is less than the text's own size."""
