"""Read a command line, and a file with it, as the commands do."""

import shlex
from pathlib import Path

import pytest

from mcp_guard.cli.options import add_options, read_options
from mcp_guard.cli.parser import Parser
from mcp_guard.errors import ConfigError


def read(line="-- server", toml=None):
    parser = Parser("run", usage="mcp-guard run")
    parser.add_argument("--listen")
    add_options(parser)
    argv = shlex.split(line) if isinstance(line, str) else line
    if toml is not None:
        Path("guard.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
        argv = ["--config", "guard.toml", *argv]
    return read_options(parser, argv)[1]


def server(line="-- server", toml=None):
    [only] = read(line, toml).servers
    return only


def refusal(line="-- server", toml=None):
    with pytest.raises(ConfigError) as raised:
        read(line, toml)
    return str(raised.value)
