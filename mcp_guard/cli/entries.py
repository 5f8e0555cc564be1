"""What `call` and `check` work on: the upstream of the command line, or the entries of a client's config.

An entry's Config is read as its guard would read it: from its flags, in its environment and its folder.
"""

import argparse
import os
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_guard.cli.options import read_options
from mcp_guard.cli.parser import Parser
from mcp_guard.clients.entry import CannotRewrite, Entry, translate_variables
from mcp_guard.clients.guard_line import read_guard_line
from mcp_guard.clients.rules import servers_of
from mcp_guard.clients.table import client_named
from mcp_guard.config.model import Config, Server
from mcp_guard.config.table import PREFIX, expand
from mcp_guard.config.targets import Command
from mcp_guard.errors import ConfigError

UPSTREAMS = "(-- COMMAND [ARG...] | --url URL | --config FILE | --client NAME)"


@dataclass(frozen=True)
class Subject:
    """One guard to try."""

    config: Config | None
    key: str = ""
    """Its key in the client's config, if it comes from one."""
    path: Path | None = None
    problem: str = ""
    """Why there is no Config."""
    is_broken: bool = False
    """Whether the problem would stop its guard too."""


def read_subjects(parser: Parser, argv: list[str]) -> tuple[argparse.Namespace, list[Subject]]:
    if not any(word.partition("=")[0] in ("--", "--url", "--config") for word in argv):
        options, unknown = parser.parse_known_intermixed_args(argv)
        if options.client is not None and not unknown:
            # Each entry has its own preset. The other flags are laid over the entry's.
            picker = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
            picker.add_argument("--client")
            others = picker.parse_known_args(argv)[1]
            found = servers_of(client_named(options.client))
            return options, [_subject(parser, others, path, entry) for path, entry in found]
    options, config = read_options(parser, argv)
    return options, [Subject(config)]


def _subject(parser: Parser, flags: list[str], path: Path, entry: Entry) -> Subject:
    try:
        return Subject(_config(parser, flags, path, entry), entry.name, path)
    except (CannotRewrite, ConfigError) as problem:
        return Subject(None, entry.name, path, str(problem), isinstance(problem, ConfigError))


def _config(parser: Parser, flags: list[str], path: Path, entry: Entry) -> Config:
    def expanded(value: object) -> str:
        return expand(translate_variables(value, entry.client.variables, path), "it")

    line = read_guard_line(entry.argv or [])
    if line is None:
        raise CannotRewrite("it is not guarded")
    if not line.separable:
        raise CannotRewrite(f"its guard runs inside `{line.launcher[0]}`")
    if entry.launch.get("envFile"):
        raise CannotRewrite("only the client reads its `envFile`")
    own = [*map(expanded, replace(line, launcher=[], command=[]).argv[1:])]
    command = ["--", *map(expanded, line.command)] if line.command else []
    added = entry.mapping(entry.client.env_key)
    variables = _inherited(entry) | {name: expanded(added[name]) for name in added if added[name] is not None}
    folder = os.path.abspath(os.path.expanduser(expanded(entry.launch.get("cwd") or "")))
    if not os.path.isdir(folder):
        raise ConfigError(f"its `cwd`, {folder}, is not a folder")
    with chdir(folder), _environment(variables):
        _, config = read_options(parser, [*own, *flags, *command])
    return replace(config, servers=tuple(_started_in(folder, server) for server in config.servers))


def _inherited(entry: Entry) -> dict[str, str]:
    """Our own environment, less the guard's settings where the client would not pass them on."""
    passed_on = entry.launch.get("env_vars") or ()
    return {
        name: value
        for name, value in os.environ.items()
        if entry.client.inherits_environment
        or name in passed_on
        or not name.startswith((PREFIX, "XDG_CONFIG_HOME"))
    }


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    ours = dict(os.environ)
    os.environ.clear()
    try:
        try:
            os.environ.update(variables)
        except (OSError, ValueError):
            raise ConfigError("its environment has a name or a value that no variable can have") from None
        yield
    finally:
        os.environ.clear()
        os.environ.update(ours)


def _started_in(folder: str, server: Server) -> Server:
    if not isinstance(server.target, Command):
        return server
    return replace(server, target=server.target._replace(cwd=os.path.join(folder, server.target.cwd or "")))
