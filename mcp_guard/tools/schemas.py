"""A tool's schemas: validating JSON against one, and making room in `outputSchema` for the notice.

Nothing is ever fetched, and nothing slow is begun. A false refusal is worse than none, so where a
schema cannot be judged it finds no fault.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs
from jsonschema_rs import JsonTextValidator, ValidationError

from mcp_guard.tools.faults import PATTERN_OPTIONS, Fault, Grade, read_fault
from mcp_guard.tools.schema_cost import SchemaCost, Unbounded, is_pointer, limit_patterns, subschemas
from mcp_guard.wire import codec
from mcp_guard.wire.codec import OBJECT, Json, Members, Raw
from mcp_guard.wire.mend import outside_strings

MAX_STEPS = 10_000_000
MOST_VALUES = 1_000_000
"""The validator decodes them all at once, at some hundred bytes each, and holds the GIL meanwhile."""
_MAX_STEPS_FOR_EVERY_FAULT = 2_000_000
_MOST_FAULTS = 5000

NOTICE_KEY = "_mcp_guard"
NOTICE_OVERHEAD_BYTES = len(codec.dumps({"result": Raw(b""), NOTICE_KEY: ""}))

_NOTICE_SCHEMA = {"type": "string"}
_WRAPPER_SCHEMA = {
    "type": "object",
    "properties": {"result": {}, NOTICE_KEY: _NOTICE_SCHEMA},
    "required": ["result", NOTICE_KEY],
}
_MAY_FORBID_A_NEW_KEY = frozenset(
    {"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not", "if", "const", "enum"}
    | {"maxProperties", "propertyNames", "patternProperties", "dependentSchemas", "dependencies"}
)
_STAYS_AT_THE_ROOT = ("$schema", "$id", "$defs", "definitions")


class Schema:
    """A compiled schema. One that cannot be used has a `problem`, and finds no faults."""

    def __init__(self, raw: Json, *, check_formats: bool = False) -> None:
        self.problem: str | None = None
        """Why this schema cannot be validated against."""
        self._document: Any = None
        try:
            self._document = codec.loads(raw)
            limit_patterns(self._document)
            self._cost = SchemaCost(self._document)
            # A value takes at least two bytes, with its comma.
            self._quick_bytes = min(2 * MOST_VALUES, self._cost.bytes_within(MAX_STEPS))
            self._validator = JsonTextValidator(
                self._document,
                validate_formats=check_formats,
                offline=True,
                mask="it",
                pattern_options=PATTERN_OPTIONS,
            )
        except Unbounded as error:
            self.problem = str(error)
        except ValidationError as error:
            self.problem = f"it is not a valid schema, at /{'/'.join(map(str, error.instance_path))}"
        except (*codec.UNREADABLE, TypeError, jsonschema_rs.ReferencingError):
            self.problem = "it is not a valid schema"

    def faults(self, instance: bytes) -> list[Fault]:
        if self.problem is not None:
            return []
        try:
            is_slow = len(instance) > self._quick_bytes and self._steps(instance) > MAX_STEPS
            if is_slow or self._validator.is_valid(instance):
                return []
            steps = self._steps(instance) * self._fault_cost
            errors = self._errors(instance, every=steps <= _MAX_STEPS_FOR_EVERY_FAULT)
            return [fault for error in errors for fault in read_fault(error, self._document)]
        except (*codec.UNREADABLE, Unbounded):  # past the validator's own limits, of depth or of digits
            return []

    def _steps(self, instance: bytes) -> float:
        values = 1 + instance.count(b",")
        if values > MOST_VALUES:  # only then is it worth leaving out the commas in strings
            values = 1 + sum(outside.count(b",") for outside in outside_strings(instance))
        return self._cost.steps(instance, values) if values <= MOST_VALUES else math.inf

    def _errors(self, instance: bytes, *, every: bool) -> Iterator[ValidationError]:
        if every:
            yield from islice(self._validator.iter_errors(instance), _MOST_FAULTS)
            return
        try:
            self._validator.validate(instance)
        except ValidationError as error:
            yield error

    @cached_property
    def _fault_cost(self) -> int:
        """The steps that a fault may take. The validator makes all at once, each with a copy of its rule."""
        rules = (node.get(key) for node in subschemas(self._document) for key in ("enum", "const", "not"))
        return 1 + max((len(codec.dumps(rule)) for rule in rules), default=0) // 128

    @cached_property
    def required(self) -> frozenset[str]:
        """Each key that is required anywhere in the schema."""
        lists = (
            node["required"] for node in subschemas(self._document) if isinstance(node.get("required"), list)
        )
        return frozenset(name for names in lists for name in names if isinstance(name, str))


class OutputSchema:
    """A tool's `outputSchema` with room for the notice.

    A plain object gains one optional property. Any other schema gains an alternative, in which the
    shrunk value is wrapped.
    """

    def __init__(self, raw: Raw | None) -> None:
        self._raw = raw if raw is not None and codec.kind(raw) == OBJECT else None
        self._fields: Members = {} if self._raw is None else codec.members(self._raw)
        self._is_object = codec.get(self._fields, "type") == "object"
        self._wraps = self._raw is not None and not (
            self._is_object and _MAY_FORBID_A_NEW_KEY.isdisjoint(self._fields)
        )

    @cached_property
    def widened(self) -> Raw | None:
        """The schema with room for the notice, or None if the tool has none."""
        if self._raw is None:
            return None
        if not self._wraps:
            properties = {**codec.get_members(self._fields, "properties"), NOTICE_KEY: _NOTICE_SCHEMA}
            return codec.raw({**self._fields, "properties": properties})
        original = codec.loads_exact(self._raw)
        _repoint(original)
        root = {key: original.pop(key) for key in _STAYS_AT_THE_ROOT if key in original}
        if self._is_object:  # the handshake era demands it
            root["type"] = "object"
        return codec.raw({**root, "anyOf": [original, _WRAPPER_SCHEMA]})

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self.widened or b"{}", check_formats=True)  # as the TypeScript client does

    @property
    def required(self) -> frozenset[str]:
        return self._schema.required

    def with_notice(self, value: bytes, notice: bytes) -> bytes:
        quoted = Raw(codec.quote(notice))
        if self._wraps or codec.kind(value) != OBJECT:
            return codec.dumps({"result": Raw(value), NOTICE_KEY: quoted})
        return codec.dumps({**codec.members(value), NOTICE_KEY: quoted})

    def accepts(self, noted: bytes) -> bool:
        """Whether strict clients take this value. A fault that they differ on counts only on cut text."""
        faults = [] if self._wraps else self._schema.faults(noted)
        return all(fault.grade is Grade.DOUBTFUL and not fault.on_cut_text for fault in faults)


def _repoint(schema: dict[str, Any]) -> None:
    """Make pointers into the schema follow it to its place as the first alternative."""
    for node in subschemas(schema, with_embedded=False):
        target = node.get("$ref")
        if is_pointer(target) and not target.startswith(("#/$defs/", "#/definitions/")):
            node["$ref"] = f"#/anyOf/0{target[1:]}"
