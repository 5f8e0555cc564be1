"""Turn a validator's errors into faults: where, what is needed, and how sure we can be."""

import re
from enum import IntEnum
from typing import Any, NamedTuple

from jsonschema_rs import ValidationError
from jsonschema_rs import ValidationErrorKind as Kind

from mcp_guard.policy.paths import Path
from mcp_guard.policy.schema_cost import resolve

_UNICODE_ON_PYTHON = re.compile(r"\\[wdsbWDSB]")
_NOT_OURS_TO_JUDGE = (
    Kind.BacktrackLimitExceeded,
    Kind.ContentEncoding,
    Kind.ContentMediaType,
    Kind.Referencing,
)
_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_INTO_A_PART = ("items", "prefixItems", "additionalItems", "additionalProperties", "patternProperties")


class Grade(IntEnum):
    DOUBTFUL = 0
    """The server's own validator may well disagree."""
    TOLERATED = 1
    """Against the schema, but most servers accept it."""
    SERIOUS = 2


class Fault(NamedTuple):
    path: Path
    need: str
    """Never holds the value."""
    grade: Grade
    types: tuple[str, ...] = ()
    """The types that would do, if the type is what is wrong."""
    maybe_encoded: bool = False
    """Whether a string stands where some other value is needed."""


def read_fault(error: ValidationError, root: Any) -> list[Fault]:
    path, kind = tuple(error.instance_path), error.kind
    node, null_grade = _follow(error, root)
    if isinstance(kind, Kind.Required):
        return [_missing(path, kind.property, node)]
    if isinstance(kind, Kind.AdditionalProperties | Kind.UnevaluatedProperties):
        return [Fault((*path, key), "is not a known key", Grade.TOLERATED) for key in kind.unexpected]
    if isinstance(kind, Kind.FalseSchema) and error.schema_path[-1:] == ["additionalProperties"]:
        return [Fault(path, "takes no keys", Grade.TOLERATED)]
    if isinstance(kind, Kind.AnyOf | Kind.OneOfNotValid) and kind.context:
        return _nearest_branch(
            path, [[f for e in branch for f in read_fault(e, root)] for branch in kind.context]
        )

    value = error.instance
    grade = null_grade if value is None else _grade(kind, value)
    encoded = isinstance(value, str) and isinstance(kind, Kind.Type | Kind.Enum | Kind.Constant)
    if isinstance(kind, Kind.Type):
        return [_mistyped(path, tuple(kind.types), grade, encoded)]
    return [Fault(path, error.message.removeprefix("it "), grade, maybe_encoded=encoded)]


def _grade(kind: Kind, value: object) -> Grade:
    if isinstance(kind, _NOT_OURS_TO_JUDGE):
        return Grade.DOUBTFUL
    if isinstance(kind, Kind.OneOfMultipleValid):  # servers take the first branch that fits
        return Grade.TOLERATED
    if isinstance(kind, Kind.Pattern) and isinstance(value, str):
        differs = not value.isascii() and _UNICODE_ON_PYTHON.search(kind.pattern)
        return Grade.DOUBTFUL if differs else Grade.SERIOUS
    return Grade.SERIOUS


def _mistyped(path: Path, types: tuple[str, ...], grade: Grade, encoded: bool) -> Fault:
    return Fault(path, f"must be of type {' or '.join(types)}", grade, types, encoded)


def _missing(path: Path, key: str, node: Any) -> Fault:
    declared = _step(_step(node, "properties"), key)
    wanted = _step(declared, "type")
    has_default = isinstance(declared, dict) and "default" in declared
    need = f"is required ({wanted})" if isinstance(wanted, str) else "is required"
    return Fault((*path, key), need, Grade.TOLERATED if has_default else Grade.SERIOUS)


def _nearest_branch(path: Path, branches: list[list[Fault]]) -> list[Fault]:
    """The faults of the alternative that the caller most likely meant."""

    def is_of_another_type(faults: list[Fault]) -> bool:
        return any(fault.types and fault.path == path for fault in faults)

    def distance(faults: list[Fault]) -> tuple[int, ...]:
        worst = max((fault.grade for fault in faults), default=Grade.DOUBTFUL)
        beyond_repair = sum(fault.grade is Grade.SERIOUS and not fault.maybe_encoded for fault in faults)
        return worst, is_of_another_type(faults), beyond_repair, len(faults)

    nearest = min(branches, key=distance)
    if not is_of_another_type(nearest):
        return nearest
    mistyped = [fault for faults in branches for fault in faults if fault.types and fault.path == path]
    types = tuple(dict.fromkeys(name for fault in mistyped for name in fault.types))
    return [_mistyped(path, types, min(fault.grade for fault in mistyped), mistyped[0].maybe_encoded)]


def _follow(error: ValidationError, root: Any) -> tuple[Any, Grade]:
    """The subschema that raised an error, and how wrong a null would be there."""
    node, null_grade = root, Grade.SERIOUS
    steps = iter(error.evaluation_path[:-1])
    for step in steps:
        if step == "$ref":
            node = resolve(root, _step(node, step))
        else:
            parent, node = node, _step(node, step)
            if step in _INTO_A_PART:
                null_grade = Grade.SERIOUS
            if step in _NAMED_SUBSCHEMAS:
                name = next(steps, "")
                node = _step(node, name)
                if step == "properties":
                    null_grade = (
                        Grade.SERIOUS if name in (_step(parent, "required") or ()) else Grade.TOLERATED
                    )
        if isinstance(node, dict) and (node.get("nullable") is True or node.get("default", 0) is None):
            null_grade = Grade.DOUBTFUL
    return node, null_grade


def _step(node: Any, step: str | int) -> Any:
    if isinstance(node, dict):
        return node.get(str(step))
    return node[step] if isinstance(node, list) and isinstance(step, int) and step < len(node) else None
