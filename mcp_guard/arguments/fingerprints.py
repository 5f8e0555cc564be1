"""Tell whether a value holds a text of which only a few hashes were kept.

Texts are compared in a bare form, without marks, white space, punctuation, letter case or JSON escapes.
A run is 36 characters of that form. Which runs are hashed depends only on their own characters, so
a text has the same runs wherever it stands, and a long value is searched in one pass.

Sorting records, or renaming a key in each, breaks every run. So a second kind of hash is taken of
the text's distinct words in sorted order, some 40 characters at a time.

The hashes are kept in the store, so a change to how they are made needs a new version of the notes.
"""

import json
import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar
from zlib import crc32

from mcp_guard.wire.text import MARK

T = TypeVar("T")

SAMPLES = 32
"""The most hashes of each kind that are kept of one text."""

_OPENING_BYTES = 64
_LEAST_WORD_RUN_BYTES = 40
_WINDOW_BYTES = 256
_ALL_WORDS_BYTES = 8192
_PIECE_BYTES = 1 << 18

_NOT_IN_WORDS = bytes(code for code in range(128) if not chr(code).isalnum())
_UPPER, _LOWER = string.ascii_uppercase.encode(), string.ascii_lowercase.encode()
_TO_WORDS = bytes.maketrans(_UPPER + _NOT_IN_WORDS, _LOWER + b" " * len(_NOT_IN_WORDS))
# Without these letters, "\n" is as invisible as a line end, however many times it was escaped.
_NOT_IN_BARE = _NOT_IN_WORDS + b"nrtNRT"
_LINE_LABEL = re.compile(rb"line \d+:")
_ESCAPED_SPACE = re.compile(rb"\\\\*[nrt]")

# Multiplying a text, as one number, makes each byte a hash of the 32 before it, at native speed.
_MIXER = 0x12CB74107EC326BFDBBCC3F9C0D98489A56BCBDF79B6E87569C1D9BFF113ADCF
_UNMIXED_BYTES = 34
# A run's hash is the four bytes that follow one of six values. These become one, which is faster to find.
_TO_SIGNALS = bytes.maketrans(b"\x81\x82\x83\x84\x85", b"\x80" * 5)
_EVERY_RUN = re.compile(rb"\x80\x80*+(?=(....))", re.DOTALL)
_SEPARATE_RUNS = re.compile(rb"\x80\x80*+(....).{0,36}", re.DOTALL)


def bare(text: bytes) -> bytes:
    """The form in which texts are compared."""
    kept = _unmarked(text).translate(_TO_WORDS, _NOT_IN_BARE)
    if kept.isascii():
        return kept
    return json.dumps(kept.decode(errors="ignore")).encode().translate(None, _NOT_IN_WORDS)


def bare_size(text: bytes | memoryview, *, exact: bool) -> int:
    """The size of the bare form, or an estimate of it from a sample."""
    sample = bytes(text) if exact else b"".join(_windows(text))
    return len(bare(sample)) * len(text) // max(1, len(sample))


def opening(text: bytes | memoryview) -> int | None:
    """A hash of how a text starts, if it is long enough to tell by."""
    start = bare(bytes(text[: 16 * _OPENING_BYTES]))
    return crc32(start[:_OPENING_BYTES]) if len(start) >= _OPENING_BYTES else None


def every_run(bare_text: bytes) -> Iterator[int]:
    for start in range(0, len(bare_text), _PIECE_BYTES):
        piece = bare_text[start : start + _PIECE_BYTES + 2 * _UNMIXED_BYTES]  # no run is lost between two
        yield from map(int.from_bytes, _EVERY_RUN.findall(_mix(piece), _UNMIXED_BYTES))


def sample_runs(text: bytes) -> frozenset[int]:
    """Runs from all over a text. None overlaps another, so that knowing one is no help with the next."""
    runs = [
        run for window in _windows(text) for run in _SEPARATE_RUNS.findall(_mix(bare(window)), _UNMIXED_BYTES)
    ]
    return frozenset(map(int.from_bytes, _spread(runs)))


def word_ending(text: bytes) -> bytes:
    """The last byte of the words to sort, as sorting all words of a long text is slow. Empty for all."""
    if len(text) <= _ALL_WORDS_BYTES:
        return b""
    middle = len(text) // 3
    words = Counter(_words_of(text[middle : middle + 2048]).split()[1:-1])
    # Of the words that stand once, as the others may be few in all.
    endings = Counter(word[-1:] for word, count in words.items() if count == 1)
    return max(endings, key=endings.__getitem__, default=b"1")


def every_word_run(text: bytes, ending: bytes) -> set[int]:
    words = _sorted_words(text, ending)
    return {crc32(run) for start in range(len(words)) if (run := _word_run(words, start))}


def sample_word_runs(text: bytes, ending: bytes) -> frozenset[int]:
    words, runs, free_from = _sorted_words(text, ending), [], 0
    for start in _spread(range(len(words))):
        if start >= free_from and (run := _word_run(words, start)):
            runs.append(crc32(run))
            free_from = start + run.count(b" ")
    return frozenset(runs)


def _unmarked(text: bytes) -> bytes:
    """A text without marks and the line numbers after them, as a model may take out either."""
    return _LINE_LABEL.sub(b"", MARK.sub(b"", text))


def _mix(bare_text: bytes) -> bytes:
    size = len(bare_text)
    product = int.from_bytes(bare_text, "little") * _MIXER
    return product.to_bytes(size + 32, "little")[:size].translate(_TO_SIGNALS)


def _windows(text: bytes | memoryview) -> Iterator[bytes]:
    """All of a short text, or evenly spaced pieces of a long one."""
    if len(text) <= SAMPLES * _WINDOW_BYTES:
        yield bytes(text)
        return
    for number in range(SAMPLES):
        start = number * len(text) // SAMPLES
        yield bytes(text[start : start + _WINDOW_BYTES])


def _spread(items: Sequence[T]) -> Sequence[T]:
    return items[:: -(-len(items) // SAMPLES) or 1]


def _words_of(text: bytes) -> bytes:
    text = _unmarked(text)
    return (_ESCAPED_SPACE.sub(b" ", text) if b"\\" in text else text).translate(_TO_WORDS)


def _sorted_words(text: bytes, ending: bytes) -> list[bytes]:
    if not ending:
        return sorted(set(_words_of(text).split()))
    # Backwards, as a pattern that starts with a fixed byte is searched for many times faster.
    last = re.escape(ending)
    found = re.findall(b"%b(?<= %b)[^ ]*" % (last, last), b" " + _words_of(text)[::-1])
    return sorted(b" ".join(set(found))[::-1].split())


def _word_run(words: list[bytes], start: int) -> bytes:
    """Enough words from `start` on that they cannot be guessed, or none."""
    run = b""
    for word in words[start : start + _LEAST_WORD_RUN_BYTES // 2]:
        run += word + b" "
        if len(run) >= _LEAST_WORD_RUN_BYTES:
            return run
    return b""
