"""A config must not start a guard that reads the same config, which would start another, without end."""

import os
from collections.abc import Mapping

from mcp_guard.clients.guard_line import read_guard_line
from mcp_guard.clients.tool_names import fingerprint
from mcp_guard.config.targets import Command
from mcp_guard.errors import ConfigError

MARKER = "MCPGUARD_ANCESTORS"
"""Lists the files whose servers are being run above this process. Not MCP_GUARD_*, so it is handed down."""


def marker_for(path: str) -> Mapping[str, str]:
    """The variable for the servers of this file. It gives away a guard that is started through a script."""
    ancestors, own = os.environ.get(MARKER, "").split(), fingerprint([os.path.realpath(path)])
    if own in ancestors:
        raise ConfigError(f"{path} has a server that starts mcp-guard on this same file: remove that server")
    return {MARKER: " ".join([*ancestors, own])}


def runs_this_file(command: Command, path: str) -> bool:
    """Whether the command plainly is `mcp-guard run --config PATH`, with no upstream of its own."""
    line = read_guard_line(list(command.argv))
    if not line or not line.separable or line.command or line.value("--url"):
        return False
    given = os.path.join(command.cwd or "", os.path.expanduser(line.value("--config") or ""))
    return os.path.realpath(given) == os.path.realpath(path)
