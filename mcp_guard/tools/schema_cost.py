"""Say beforehand whether a validation will be quick, since one that has begun cannot be stopped.

A schema's fan is the most subschemas that can apply to any one value. References make it
exponential in the schema's size, or with recursion in the depth of the value.
"""

import re
import threading
from collections.abc import Iterator
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

MAX_FAN = 100_000
_BACKTRACKING_STEPS = 100
_LONGEST_BACKTRACKED = 256

_ON_THE_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_ON_ITS_PARTS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
_LONG_INTEGER = re.compile(rb"\d{19,}")
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^][{}"]++')


class Unbounded(Exception):
    """The cost cannot be told, or has no end."""


class _Recursive(Exception):
    pass


def resolve(root: Any, reference: object) -> Any:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        raise Unbounded("it has a reference that is not a pointer into itself")
    node = root
    try:
        for step in unquote(reference).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise Unbounded("it has a reference that leads nowhere") from None
    return node


def objects_in(document: Any) -> Iterator[dict[str, Any]]:
    stack = [document]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            stack.extend(node.values())
            yield node
        elif isinstance(node, list):
            stack.extend(node)


def limit_patterns(root: Any) -> None:
    """Apply each pattern that can backtrack to short strings only, as its time is at least quadratic."""
    for node in objects_in(root):
        if _backtracks(node) and isinstance(node.setdefault("allOf", []), list):
            node["allOf"].append(
                {"if": {"maxLength": _LONGEST_BACKTRACKED}, "then": {"pattern": node.pop("pattern")}}
            )


def _backtracks(node: dict[str, Any]) -> bool:
    return isinstance(pattern := node.get("pattern"), str) and _BACKTRACKS.search(pattern) is not None


class SchemaCost:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._compares_items = any(node.get("uniqueItems") is True for node in objects_in(root))
        self._fans: dict[tuple[int, int | None], int] = {}
        self._in_progress: set[object] = set()
        try:
            self._fixed_fan: int | None = self._fan(root, None)
        except _Recursive:
            self._fixed_fan = None
        if (self._fixed_fan or self._fan_at(1)) > MAX_FAN:
            raise Unbounded("it would take too long")

    def steps(self, instance: bytes, values: int) -> float:
        """A bound on the work of validating `instance`, which has at most so many values."""
        fan = self._fixed_fan or self._fan_at(_depth(instance))
        values += len(instance) // 64
        if self._compares_items:  # integers past 64 bits are compared in pairs
            values += len(_LONG_INTEGER.findall(instance)) ** 2
        return fan * values if fan <= MAX_FAN else float("inf")

    def _fan_at(self, depth: int) -> int:
        try:
            return self._fan(self._root, depth)
        except (_Recursive, RecursionError):
            return MAX_FAN + 1

    def _fan(self, node: Any, depth: int | None) -> int:
        """A subschema's fan, for values nested at most `depth` deep. None stands for any depth."""
        if isinstance(node, list):
            return sum(self._fan(item, depth) for item in node)
        if not isinstance(node, dict):
            return 0 if node is None else 1
        key = (id(node), depth)
        if key not in self._fans:
            visit = (threading.get_ident(), key)  # another thread's visit is no recursion
            if visit in self._in_progress:
                raise _Recursive
            self._in_progress.add(visit)
            try:
                self._fans[key] = self._fan_of_object(node, depth)
            finally:
                self._in_progress.remove(visit)
        return self._fans[key]

    def _fan_of_object(self, node: dict[str, Any], depth: int | None) -> int:
        if "$dynamicRef" in node or "$recursiveRef" in node:
            raise Unbounded("it has a dynamic reference")
        here = [node[key] for key in _ON_THE_VALUE if key in node]
        here += _values(node, "dependentSchemas") + _values(node, "dependencies")
        if "$ref" in node:
            here.append(resolve(self._root, node["$ref"]))
        if any(_BACKTRACKS.search(pattern) for pattern in _mapping(node, "patternProperties")):
            raise Unbounded("it has a key pattern that can backtrack")
        fan = 1 + _BACKTRACKING_STEPS * _backtracks(node) + self._fan(here, depth)
        if "unevaluatedProperties" in node or "unevaluatedItems" in node:
            fan *= 2  # these go through their siblings again
        if depth == 0:
            return fan
        below = None if depth is None else depth - 1
        parts = [node[key] for key in _ON_ITS_PARTS if key in node] + _values(node, "patternProperties")
        named = max((self._fan(item, below) for item in _values(node, "properties")), default=0)
        return fan + named + self._fan(parts, below)


def _mapping(node: dict[str, Any], key: str) -> dict[str, Any]:
    value = node.get(key)
    return value if isinstance(value, dict) else {}


def _values(node: dict[str, Any], key: str) -> list[Any]:
    return list(_mapping(node, key).values())


def _depth(instance: bytes) -> int:
    brackets = _ALL_BUT_BRACKETS.sub(b"", instance)
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)
