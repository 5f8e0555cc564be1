"""Say beforehand whether a validation will be quick, since one that has begun cannot be stopped.

A schema's fan is the most subschemas that can apply to any one value. References make it
exponential in the schema's size, or with recursion in the depth of the value.
"""

import math
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, TypeGuard
from urllib.parse import unquote

from mcp_guard.wire.mend import outside_strings

MAX_FAN = 100_000
_BACKTRACKING_STEPS = 100
_LONGEST_BACKTRACKED = 256

_ON_THE_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_ON_ITS_PARTS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_HOLD_VALUES = ("const", "enum", "default", "examples")
HOLD_NAMED_SCHEMAS = (
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$defs",
    "definitions",
)
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
_LONG_INTEGER = re.compile(rb"\d{19,}")
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))

_Visit = tuple[int, int | None]
"""The id of a subschema, and the depth of the values that it is applied to."""


class Unbounded(Exception):
    """The cost cannot be told, or has no end."""


def is_pointer(reference: object) -> TypeGuard[str]:
    return isinstance(reference, str) and (reference == "#" or reference.startswith("#/"))


def resolve(root: Any, reference: object) -> Any:
    """The subschema that a `$ref` points to. Raises Unbounded."""
    if not is_pointer(reference):
        raise Unbounded("it has a reference that is not a pointer into itself")
    node = root
    try:
        for step in unquote(reference).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise Unbounded("it has a reference that leads nowhere") from None
    return node


def subschemas(root: Any, *, with_embedded: bool = True) -> Iterator[dict[str, Any]]:
    """A schema and all those in it. One with an `$id` is embedded: its pointers start from itself."""
    stack = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack.extend(node)
        elif isinstance(node, dict) and (
            with_embedded or node is root or not isinstance(node.get("$id"), str)
        ):
            for key in node.keys() - _HOLD_VALUES:
                stack.append(_values(node, key) if key in HOLD_NAMED_SCHEMAS else node[key])
            yield node


def limit_patterns(root: Any) -> None:
    """Apply each pattern that can backtrack to short strings only, as its time is at least quadratic."""
    for node in subschemas(root):
        if _backtracks(node) and isinstance(node.setdefault("allOf", []), list):
            node["allOf"].append(
                {"if": {"maxLength": _LONGEST_BACKTRACKED}, "then": {"pattern": node.pop("pattern")}}
            )


def _backtracks(node: dict[str, Any]) -> bool:
    return isinstance(pattern := node.get("pattern"), str) and _BACKTRACKS.search(pattern) is not None


class SchemaCost:
    """What validation against one schema costs. Raises Unbounded if even a flat value costs too much."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._compares_items = any(node.get("uniqueItems") is True for node in subschemas(root))
        self._fans: dict[_Visit, int] = {}
        self._fixed_fan = self._fan_at(None)
        if (self._fixed_fan or self._fan_at(1) or math.inf) > MAX_FAN:
            raise Unbounded("it would take too long")

    def steps(self, instance: bytes, values: int) -> float:
        """A bound on the work of validating `instance`, which has at most so many values."""
        fan = self._fixed_fan or self._fan_at(_depth(instance)) or math.inf
        values += len(instance) // 64
        if self._compares_items:  # integers past 64 bits are compared in pairs
            values += len(_LONG_INTEGER.findall(instance)) ** 2
        return fan * values if fan <= MAX_FAN else math.inf

    def bytes_within(self, steps: int) -> int:
        """The size up to which any instance takes at most so many steps, so that it need not be looked at."""
        return steps // self._fixed_fan if self._fixed_fan and not self._compares_items else 0

    def _fan_at(self, depth: int | None) -> int | None:
        """The fan for values nested at most `depth` deep, or for any. None if it has no end."""
        try:
            return self._fan(self._root, depth, ())
        except RecursionError:
            return None

    def _fan(self, node: Any, depth: int | None, above: tuple[_Visit, ...]) -> int:
        if isinstance(node, list):
            return sum(self._fan(item, depth, above) for item in node)
        if not isinstance(node, dict):
            return 0 if node is None else 1
        visit = id(node), depth
        if visit not in self._fans:
            if visit in above:
                raise RecursionError
            self._fans[visit] = self._fan_of_object(node, depth, (*above, visit))
        return self._fans[visit]

    def _fan_of_object(self, node: dict[str, Any], depth: int | None, above: tuple[_Visit, ...]) -> int:
        if "$dynamicRef" in node or "$recursiveRef" in node:
            raise Unbounded("it has a dynamic reference")
        here = [node[key] for key in _ON_THE_VALUE if key in node]
        here += _values(node, "dependentSchemas") + _values(node, "dependencies")
        if "$ref" in node:
            here.append(resolve(self._root, node["$ref"]))
        if any(_BACKTRACKS.search(pattern) for pattern in _mapping(node, "patternProperties")):
            raise Unbounded("it has a key pattern that can backtrack")
        fan = 1 + _BACKTRACKING_STEPS * _backtracks(node) + self._fan(here, depth, above)
        if "unevaluatedProperties" in node or "unevaluatedItems" in node:
            fan *= 2  # these go through their siblings again
        if depth == 0:
            return fan
        below = None if depth is None else depth - 1
        parts = [node[key] for key in _ON_ITS_PARTS if key in node] + _values(node, "patternProperties")
        named = max((self._fan(item, below, above) for item in _values(node, "properties")), default=0)
        return fan + named + self._fan(parts, below, above)


def _mapping(node: dict[str, Any], key: str) -> dict[str, Any]:
    value = node.get(key)
    return value if isinstance(value, dict) else {}


def _values(node: dict[str, Any], key: str) -> list[Any]:
    return list(_mapping(node, key).values())


def _depth(instance: bytes) -> int:
    brackets = b"".join(outside_strings(instance)).translate(None, _ALL_BUT_BRACKETS)
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)
