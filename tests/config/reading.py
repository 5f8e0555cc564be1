"""Read a command line, and a file with it, as the commands do."""

import shlex
from pathlib import Path

import pytest

from mcp_guard.cli.options import GuardParser
from mcp_guard.errors import ConfigError


def read(line="-- server", toml=None):
    parser = GuardParser("run", usage="[OPTIONS]")
    parser.add_argument("--listen")
    argv = shlex.split(line) if isinstance(line, str) else line
    if toml is not None:
        Path("guard.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
        argv = ["--config", "guard.toml", *argv]
    return parser.config(parser.read(argv))


def server(line="-- server", toml=None):
    [only] = read(line, toml).servers
    return only


def refusal(line="-- server", toml=None):
    with pytest.raises(ConfigError) as raised:
        read(line, toml)
    return str(raised.value)
