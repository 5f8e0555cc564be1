"""Where an upstream is: a command to start, or a URL."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    env: Mapping[str, str] = field(repr=False)
    """The child's whole environment."""
    cwd: str | None = None


@dataclass(frozen=True)
class Remote:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    transport: Literal["http", "sse"] | None = None
    """None tries Streamable HTTP first, then SSE."""


Target = Command | Remote
