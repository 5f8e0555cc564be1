"""Where an upstream is: a command to start, or a URL. Any part may hold a secret, so a repr shows little."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

Transport = Literal["http", "sse"]


class Command(NamedTuple):
    argv: tuple[str, ...]
    env: Mapping[str, str]
    """The child's whole environment."""
    cwd: str | None = None

    def __repr__(self) -> str:
        return f"Command({self.argv[0]!r}, ...)"


class Remote(NamedTuple):
    url: str
    headers: Mapping[str, str] = MappingProxyType({})
    transport: Transport | None = None
    """None tries Streamable HTTP first, then SSE."""

    def __repr__(self) -> str:
        return f"Remote(..., transport={self.transport!r})"


Target = Command | Remote
