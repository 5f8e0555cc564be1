"""Make room in a tool's `outputSchema` for the notice, and put the notice where it then fits.

A plain object gains one optional property. Any other schema gains an alternative, in which the
shrunk value is wrapped.
"""

from functools import cached_property
from typing import Any

from mcp_guard.tools.faults import Grade
from mcp_guard.tools.schemas import Schema
from mcp_guard.wire import codec
from mcp_guard.wire.codec import OBJECT, Members, Raw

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


class OutputSchema:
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
    stack: list[Any] = [schema]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack.extend(node)
        elif isinstance(node, dict) and (node is schema or not isinstance(node.get("$id"), str)):
            stack.extend(node.values())
            target = node.get("$ref")
            is_pointer = isinstance(target, str) and (target == "#" or target.startswith("#/"))
            if is_pointer and not node["$ref"].startswith(("#/$defs/", "#/definitions/")):
                node["$ref"] = "#/anyOf/0" + node["$ref"][1:]
