"""Weigh layers against each other. Every list of layers here runs from the weakest to the strongest."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from mcp_guard.config.errors import ConfigError
from mcp_guard.config.presets import CLIENT_CAPS, PRESET_PREVIEW_BYTES
from mcp_guard.config.settings import DEFAULT_RESULT_BYTES, LISTEN_KEYS, TOOL_KEYS, Settings, ToolSettings
from mcp_guard.config.table import Table

ToolTables = Sequence[Mapping[str, Table]]
"""The global tool tables, then the server's, each by its name or glob."""

_CAP, _PREVIEW = "max_tool_result_bytes", "preview_bytes"
_CACHED_TOOLS = 1024
_LONGEST_CACHED_NAME = 256


def settings_of(layers: Sequence[Table], *, listening: bool) -> Settings:
    values = _weigh(layers)
    for key, value in list(values.items()):
        if isinstance(value, ConfigError):
            if listening or key not in LISTEN_KEYS:
                raise value
            del values[key]
    _refuse_a_preview_over_the_cap(layers)
    return Settings.model_construct(**_fitted(values))


def tool_lookup(layers: Sequence[Table], tools: ToolTables) -> Callable[[str], ToolSettings]:
    """The lookup never raises: whatever is wrong with the tables is raised here."""
    for tables in tools:
        for pattern, table in tables.items():
            for value in table.values.values():
                if isinstance(value, ConfigError):
                    raise value
            if _PREVIEW in table.values:
                _refuse_a_preview_over_the_cap([*layers, *_matching(tools, pattern)])

    def look_up(tool: str) -> ToolSettings:
        values = _fitted(_weigh([*layers, *_matching(tools, tool)]))
        return ToolSettings.model_construct(**{key: values[key] for key in TOOL_KEYS if key in values})

    if not any(tools):
        for_all = look_up("")
        return lambda _: for_all
    cached = lru_cache(_CACHED_TOOLS)(look_up)
    return lambda tool: cached(tool) if len(tool) <= _LONGEST_CACHED_NAME else look_up(tool)


def _matching(tools: ToolTables, tool: str) -> list[Table]:
    found = []
    for tables in tools:
        found += [tables[glob] for glob in tables if _is_glob(glob) and fnmatchcase(tool, glob)]
        if tool in tables:
            found.append(tables[tool])
    return found


def _is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def _weigh(layers: Sequence[Table]) -> dict[str, Any]:
    values: dict[str, Any] = {key: value for layer in layers for key, value in layer.values.items()}
    preset: dict[str, Any] = {}
    if values.get("client") in CLIENT_CAPS:
        preset[_CAP] = CLIENT_CAPS[values["client"]]
        # A short preview is only safe where the rest can be read.
        if values.get("retain", True):
            preset |= {_PREVIEW: PRESET_PREVIEW_BYTES, "keep": "ends"}
    return preset | values


def _cap(values: Mapping[str, Any]) -> int:
    cap: int = values.get(_CAP, DEFAULT_RESULT_BYTES)
    return cap


def _fitted(values: dict[str, Any]) -> dict[str, Any]:
    return values | {_PREVIEW: min(values[_PREVIEW], _cap(values))} if _PREVIEW in values else values


def _refuse_a_preview_over_the_cap(layers: Sequence[Table]) -> None:
    """Unless the cap is the stronger of the two: a tool's own small cap just pulls the preview down."""
    setter = next((layer for layer in reversed(layers) if layer.values.keys() & {_CAP, _PREVIEW}), None)
    values = _weigh(layers)
    if setter and _PREVIEW in setter.values and values[_PREVIEW] > _cap(values):
        preset = f"the {values['client']} preset" if "client" in values else "the default"
        source = next((layer.place(_CAP) for layer in reversed(layers) if _CAP in layer.values), preset)
        raise setter.error(
            _PREVIEW, f"is {values[_PREVIEW]}, and should be at most the cap: {_cap(values)}, from {source}"
        )
