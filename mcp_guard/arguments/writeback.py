"""Catch a partial copy on its way into a state-changing call. This is a net, not a proof.

For each value of the call, the first of these that fits decides:

1. It is the old text of an edit, or the new text that adds no mark: it passes.
2. It has no mark, and is about as long as the original or that was read to its end: it passes.
3. It is much shorter than the original, holds the mark or about half of what was shown, and the
   call names the same target: it is refused each time.
4. It holds the mark or about half of what was shown, or opens as the original does: it is refused once.
5. It passes.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mcp_guard.arguments import fingerprints, refusals
from mcp_guard.arguments.refusals import Refusal
from mcp_guard.arguments.shown import Clip, Copy, Shown
from mcp_guard.arguments.targets import Target, Value, values_in
from mcp_guard.clipping.call import Call
from mcp_guard.wire import codec
from mcp_guard.wire.text import MARK

_LEAST_CALL_BYTES = 256
_LEAST_VALUE_BYTES = 96
_ABOUT_HALF = 0.3
"""Of the sampled runs. Each change to a text breaks the runs around it, and a sample has its error."""
_ABOUT_AS_LONG, _MUCH_SHORTER = 0.1, 0.25
"""The shares of what was cut that a value lacks."""
_MOST_GROWTH = 4
"""A value with more new words than this has other neighbours for each old one."""


class _Match(NamedTuple):
    clip: Clip
    copy: Copy
    holds_half: bool
    """If not, the value only opens alike, or has a mark and the same target."""
    is_same_target: bool


def could_write_back(call: Call) -> bool:
    """Whether a call needs the write-back check. This is cheap enough for every call."""
    if call.tool.read_only or call.limits.validate == "off" or (arguments := call.arguments) is None:
        return False
    return len(arguments) >= _LEAST_CALL_BYTES or MARK.search(memoryview(arguments)) is not None


def judge(arguments: codec.Json, shown: Shown, scope: str) -> Refusal | None:
    """The firmest refusal of any value of a call, or None if it may go."""
    if not shown and not MARK.search(memoryview(arguments)):
        return None
    found = (_judge_text(_Text(value, shown), scope) for value in values_in(arguments))
    return min(filter(None, found), key=lambda refusal: refusal.may_repeat, default=None)


def _judge_text(text: "_Text", scope: str) -> Refusal | None:
    refusal = None
    for match in _unexcused(text.matches(scope), text):
        sizes = text.byte_size, match.copy.whole_bytes
        is_partial = match.holds_half or text.writes_mark
        if is_partial and match.is_same_target and text.lacks(match.copy) >= _MUCH_SHORTER:
            return refusals.replaces_original(*sizes, has_mark=text.has_mark)
        refusal = refusal or refusals.looks_partial(*sizes, has_mark=text.has_mark)
    if text.value.is_nested:  # the value around it is judged too, and may be whole
        return None
    return refusal or (refusals.holds_mark(text.byte_size) if text.has_mark else None)


def _unexcused(matches: list[_Match], text: "_Text") -> Iterator[_Match]:
    """The matches by which the value lacks something that the model has not seen."""
    latest: dict[Target, int] = {}
    # An older clip of the same target says nothing of what the target holds now.
    matches = [
        match for match in matches if latest.setdefault(match.clip.target, match.clip.name) == match.clip.name
    ]
    complete = [match.copy for match in matches if text.lacks(match.copy) <= _ABOUT_AS_LONG]
    # A whole field holds much of its record's preview too, and is no partial copy for that.
    is_whole_field = any(text.size < 1.25 * copy.whole_size for copy in complete)
    opens_alike = [match for match in matches if text.opening in match.copy.openings]
    is_read_field = bool(opens_alike) and all(match.clip.was_read(match.copy) for match in opens_alike)
    for match in matches:
        is_long_enough = match.copy in complete or (is_whole_field and text.size > 1.25 * match.copy.size)
        was_read = not text.has_mark and (is_read_field or match.clip.was_read(match.copy))
        if not is_long_enough and not was_read:
            yield match


class _Text:
    """A value, with what is costly to know of it worked out when first needed."""

    def __init__(self, value: Value, shown: Shown) -> None:
        self.value, self._shown = value, shown
        self.has_mark = MARK.search(value.json) is not None
        self.writes_mark = self.has_mark and not value.is_quotation
        self._word_runs: dict[bytes, set[int]] = {}

    @cached_property
    def _bare(self) -> bytes:
        return fingerprints.bare(self.value.json)

    @property
    def size(self) -> int:
        return len(self._bare)

    @cached_property
    def byte_size(self) -> int:
        json = self.value.json
        return len(codec.unquote(json) if codec.kind(json) == codec.STRING else json)

    @cached_property
    def _known_runs(self) -> set[int]:
        return self._shown.known(fingerprints.every_run(self._bare))

    @cached_property
    def opening(self) -> int | None:
        return fingerprints.opening(self.value.json)

    def lacks(self, copy: Copy) -> float:
        """The share of what was cut from a copy that this lacks, going by its size."""
        return (copy.whole_size - self.size) / (copy.whole_size - copy.size)

    def matches(self, scope: str) -> list[_Match]:
        """The copies that this may have been made from."""
        clips = self._shown.clips(scope) if self._may_match() else []
        matches = [match for clip in clips for match in self._matches_in(clip)]
        at_target = [match for match in matches if match.is_same_target]
        if any(match.holds_half for match in at_target):
            return at_target  # the same text may have been shown from elsewhere, but this would be replaced
        if self.writes_mark:
            same = (clip for clip in clips if clip.target.is_among(self.value.named))
            matches += [_Match(clip, clip.copies[0], holds_half=False, is_same_target=True) for clip in same]
        return matches

    def _may_match(self) -> bool:
        """Whether any clip has one of its hashes. This rules out most values at once."""
        if not self._shown or (not self.has_mark and len(self.value.json) < _LEAST_VALUE_BYTES):
            return False
        if self._shown.known(name.file_name if name.is_relative else name.whole for name in self.value.named):
            return True
        return not self.value.is_nested and bool(self._known_runs or self._shown.known([self.opening]))

    def _matches_in(self, clip: Clip) -> Iterator[_Match]:
        is_same_target = clip.target.is_among(self.value.named)
        for copy in clip.copies:
            holds_half = self.size >= _ABOUT_HALF * copy.size and (
                _has_half(self._known_runs, copy.runs) or (is_same_target and self._has_half_of_words(copy))
            )
            if holds_half or self.opening in copy.openings:
                yield _Match(clip, copy, holds_half, is_same_target)

    def _has_half_of_words(self, copy: Copy) -> bool:
        if self.size > _MOST_GROWTH * copy.size or self.lacks(copy) <= _ABOUT_AS_LONG:
            return False
        ending = copy.word_ending
        if ending not in self._word_runs:
            self._word_runs[ending] = fingerprints.every_word_run(codec.compact(self.value.json), ending)
        return _has_half(self._word_runs[ending], copy.word_runs)


def _has_half(found: set[int], sample: frozenset[int]) -> bool:
    return len(sample & found) >= max(1, _ABOUT_HALF * len(sample))
