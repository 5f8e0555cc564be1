"""Read a JSON list or object in runs of bounded size.

Decoded whole, tiny items take thirty times their own size, and hold the GIL for all of that time.
A run ends at a comma that looks to be between two items, and is one if the run then parses.
Where no such comma is found, as in a large item, that item is a run of its own.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import accumulate, chain, islice
from typing import cast

from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, Json, Members, Raw
from mcp_guard.wire.lists import after_value

RUN_BYTES = 1 << 16
MOST_RUN_BYTES = 1 << 20
"""A run that one item makes longer than this is not decoded, as that takes several times its size."""
SMALL_FIELD_BYTES = 64
LAST_SMALL_FIELDS = 8

_FIRST_RUN_BYTES = 1 << 12
"""Short, so that it costs little to find that one item holds nearly everything."""
_COMMAS_TRIED = 32
_FEW_KEYS = 8
_MOST_SINGLES = 64
"""And one more for each run's worth of text, as each costs the commas that were tried first."""
_COMMA = re.compile(rb",")
_SPACE = re.compile(rb"[ \t\r\n]*")
_KEY = re.compile(rb'[ \t\r\n]*("(?:[^"\\]++|\\.)*+")[ \t\r\n]*:[ \t\r\n]*')
_FIRST_ITEM = re.compile(rb'(\s*)(\{\s*"[^"]{0,64}"|[\[{"]|)')
_FIRST_MEMBER = re.compile(rb'(\s*)(?:"[^"]*"\s*:\s*([\[{]))?')

_Parsed = list[Raw] | Members


class Container:
    """A list or an object that has been checked and counted. Raises one of UNREADABLE if it is not JSON."""

    def __init__(self, value: Json, keep: Collection[str] = (), *, is_minified: bool = False) -> None:
        self.is_list = codec.kind(value) == ARRAY
        self.size = len(value)
        self.count = 0
        self.strays: Members = {}
        """Of an object: the keys in `keep`, small fields among large ones, and its last few."""
        self.starts: list[int] = []
        """The index of each run's first item."""
        self._keep, self._is_minified = keep, is_minified
        self._runs: list[memoryview | _Parsed] = []
        self._brackets = (b"[", b"]") if self.is_list else (b"{", b"}")
        self._split(memoryview(value))

    def runs(self, first: int = 0) -> Iterator[bytes]:
        """Each run as a list or an object of its own."""
        return map(self._text, self._runs[first:])

    def items(self, most_bytes: int, loose_bytes: int) -> list[Raw]:
        """The first items: more than `most_bytes` of them. All but those over `loose_bytes` are minified."""
        return list(chain.from_iterable(cast(Iterator[list[Raw]], self._leading(most_bytes, loose_bytes))))

    def members(self, most_bytes: int, loose_bytes: int) -> Members:
        """The same for an object."""
        runs = cast(Iterator[Members], self._leading(most_bytes, loose_bytes))
        return dict(chain.from_iterable(run.items() for run in runs))

    def entry(self, index: int) -> tuple[str | int, Raw]:
        """One value, after its index or key."""
        number = bisect_right(self.starts, index) - 1
        run, within = self._parse(self._text(self._runs[number])), index - self.starts[number]
        return (index, run[within]) if isinstance(run, list) else list(run.items())[within]

    def _leading(self, most_bytes: int, loose_bytes: int) -> Iterator[_Parsed]:
        for run in self._runs:
            if most_bytes < 0:
                return
            size = 0 if isinstance(run, memoryview) else sum(map(len, _values(run)))
            if not isinstance(run, memoryview) and (
                self._is_minified or (len(run) == 1 and size > loose_bytes)
            ):
                most_bytes -= size
                yield run
            else:
                most_bytes -= len(minified := codec.minify(self._text(run))) - 1
                yield self._parse(minified)

    def _parse(self, text: Json) -> _Parsed:
        return codec.items(text) if self.is_list else codec.members(text)

    def _text(self, run: memoryview | _Parsed) -> bytes:
        if isinstance(run, memoryview):
            return b"".join((self._brackets[0], run, self._brackets[1]))
        return codec.dumps(run)

    def _split(self, value: memoryview) -> None:
        start, reach, last = 1, _FIRST_RUN_BYTES, len(value) - 1
        separators = self._separators(value) if last > reach else []
        singles = 0
        while last - start > reach:
            window = (value, start + reach, min(last, start + 3 * reach))
            commas = chain.from_iterable(islice(each.finditer(*window), _COMMAS_TRIED) for each in separators)
            # An object's few keys usually hold large values, which no run would end in.
            ends = () if not self.is_list and singles < _FEW_KEYS else (comma.start() for comma in commas)
            if (end := next((end for end in ends if self._add_if_whole(value[start:end])), None)) is not None:
                start, reach = end + 1, RUN_BYTES
            elif (
                singles < _MOST_SINGLES + start // RUN_BYTES
                and (end := self._add_one(value, start)) is not None
            ):
                if end == last:
                    return
                start, reach, singles = end + 1, _FIRST_RUN_BYTES, singles + 1
            else:
                break
        rest = self._parse(Raw(value) if start == 1 else b"".join((self._brackets[0], value[start:])))
        if start > 1 and not rest:
            raise ValueError("a comma with no item after it")
        self._add_in_runs(rest)

    def _separators(self, value: memoryview) -> list[re.Pattern[bytes]]:
        """A comma before something that opens as the first item does, at the same indent. Then any comma."""
        first = (_FIRST_ITEM if self.is_list else _FIRST_MEMBER).match(value, 1, _FIRST_RUN_BYTES)
        assert first is not None
        is_indented = b"\n" in first[1]
        space = re.escape(first[1]) if is_indented else rb"\s*"
        if self.is_list:
            return [re.compile(rb",%b%b" % (space, re.escape(first[2]))), _COMMA]
        after_bracket = rb"(?<=[\]}],)" if first[2] and not is_indented else b""
        return [re.compile(rb',%b%b"[^"]*+"\s*:' % (after_bracket, space)), _COMMA]

    def _add_one(self, value: memoryview, start: int) -> int | None:
        """Add the one item or member at `start`, and give the place of the comma or bracket after it."""
        opening = (_SPACE if self.is_list else _KEY).match(value, start)
        end = opening and after_value(value, opening.end())
        if (
            not opening
            or not end
            or value[end : end + 1] != (b"," if end < len(value) - 1 else self._brackets[1])
        ):
            return None
        item_end = end
        while value[item_end - 1] in b" \t\r\n":
            item_end -= 1
        item = Raw(value[opening.end() : item_end])
        if self.is_list:
            self._add([item], 1)
        else:
            member = {codec.loads(opening[1]): item}
            self._add(member, self._note_strays(member))
        return end

    def _add_if_whole(self, run: memoryview) -> bool:
        text = self._text(run)
        try:
            if not self.is_list:
                count = self._note_strays(codec.members(text))
            elif b'"' in text or b"{" in text or text.rfind(b"[") > 0:
                count = len(codec.items(text))
            else:
                count = 0 if (numbers := codec.minify(text)) == b"[]" else numbers.count(b",") + 1
        except ValueError:
            return False
        if count:
            self._add(run, count)
        return count > 0

    def _add_in_runs(self, parsed: _Parsed) -> None:
        values = _values(parsed)
        keys = list(parsed) if isinstance(parsed, dict) else None
        ends, start = list(accumulate(map(len, values), initial=0)), 0
        while start < len(values):
            end = max(start + 1, bisect_right(ends, ends[start] + RUN_BYTES) - 1)
            if keys is None:
                self._add(values[start:end], end - start)
            else:
                run = dict(zip(keys[start:end], values[start:end], strict=True))
                self._add(run, self._note_strays(run, keys[-LAST_SMALL_FIELDS:]))
            start = end

    def _add(self, run: memoryview | _Parsed, count: int) -> None:
        self._runs.append(run)
        self.starts.append(self.count)
        self.count += count

    def _note_strays(self, run: Members, last_keys: Collection[str] = ()) -> int:
        """Gives the count of all members."""
        small = (key for key, item in run.items() if len(item) <= SMALL_FIELD_BYTES)
        few = list(islice(small, LAST_SMALL_FIELDS + 1))
        wanted = {*self._keep, *last_keys, *(few if len(few) <= LAST_SMALL_FIELDS else ())} & run.keys()
        for key in filter(wanted.__contains__, run) if wanted else ():
            # A `Raw` holds on to all the text that it was read from.
            self.strays[key] = run[key].copy() if len(run[key]) < RUN_BYTES else run[key]
        return len(run)


def _values(run: _Parsed) -> list[Raw]:
    return run if isinstance(run, list) else list(run.values())
