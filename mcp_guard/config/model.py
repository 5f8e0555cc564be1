"""The settings of one run, with every source already weighed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from mcp_guard.config.settings import Settings, ToolSettings
from mcp_guard.config.targets import Target


@dataclass(frozen=True)
class Server:
    name: str
    """Its key in the config file, or else the `name` setting."""
    target: Target
    settings: Settings
    for_tool: Callable[[str], ToolSettings]
    """The settings of one tool, by the upstream's own name for it. Cheap enough for every call."""
    tool_tables: Mapping[str, str] = field(default_factory=dict)
    """The name or glob of each tool table that it heeds, by where that is written."""


@dataclass(frozen=True)
class Config:
    settings: Settings
    """Those of the guard as a whole. With one server, they are that server's."""
    servers: tuple[Server, ...]
    retrieval_tool: str | None
    """`read_clipped_<name>`, or None if no tool retains."""
