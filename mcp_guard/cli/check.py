"""`mcp-guard check`: connect to each server, and show its tools and the limits on each."""

import os
import tempfile
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import IO

import anyio

from mcp_guard.cli.options import add_options, read_options
from mcp_guard.cli.parser import Parser
from mcp_guard.cli.terminal import counted, one_line, printable, show, table
from mcp_guard.cli.visit import Visit, run_visits
from mcp_guard.config.model import Config, Server
from mcp_guard.config.targets import Remote
from mcp_guard.runtime.session import Session
from mcp_guard.tools.catalog import Tool
from mcp_guard.tools.schemas import Schema
from mcp_guard.wire import codec

_USAGE = "mcp-guard check [SETTINGS] (-- COMMAND [ARG...] | --url URL | --config FILE)"
_HEADINGS = ("tool", "access", "cap", "preview", "keep", "retain", "validate", "arguments", "if larger")
_STDERR_BYTES = 4096
_STDERR_LINES = 15


@dataclass(frozen=True)
class _Found:
    identity: str
    tools: list[Tool]


@dataclass
class _Check:
    server: Server
    visit: Visit[_Found]
    stderr: list[str] = field(default_factory=list)


def main(argv: list[str]) -> int:
    parser = Parser("check", usage=_USAGE, description="Connect, and list the tools and the limits on each.")
    parser.add_argument(
        "--timeout",
        type=float,
        default=60,
        metavar="SECONDS",
        help="how long to wait for a server (default 60)",
    )
    add_options(parser)
    options, config = read_options(parser, argv)
    if not options.timeout > 0:
        parser.error("--timeout must be more than 0 seconds")
    checks = [_Check(server, Visit(_alone(server), _look)) for server in config.servers]

    async def check_all() -> None:
        async with anyio.create_task_group() as tasks:
            for check in checks:
                tasks.start_soon(_run, check, options.timeout)

    if not run_visits(check_all):
        return 1
    for check in checks:
        show([*_describe(check), ""])
    failures = sum(check.visit.result is None for check in checks)
    show([*_unused_tables(checks), _conclusion(config, failures)])
    return int(failures > 0)


async def _run(check: _Check, seconds: float) -> None:
    visit = check.visit
    with tempfile.TemporaryFile() as stderr:
        with anyio.move_on_after(seconds):
            await visit.run(stderr)
        check.stderr = _last_lines(stderr)
    if visit.result is None and not visit.failure:
        why = "waits for you to sign in" if isinstance(check.server.target, Remote) else "is slow to start"
        visit.failure = f"no answer in {seconds:g} s (raise --timeout if it {why})"


async def _look(session: Session) -> _Found:
    name_and_version = (codec.get(session.server_info, key) for key in ("name", "version"))
    identity = " ".join(str(part) for part in name_and_version if part) or "unnamed"
    tools = [Tool(str(codec.get(tool, "name")), tool) for tool in await session.list_tools()]
    return _Found(f"{identity}, revision {session.revision}", tools)


def _alone(server: Server) -> Config:
    """One server with nothing added to its list of tools, and nothing hidden from it."""
    unhidden = replace(
        server, for_tool=lambda name: server.for_tool(name).model_copy(update={"hidden": False})
    )
    return Config(server.settings, (unhidden,), retrieval_tool=None)


def _last_lines(file: IO[bytes]) -> list[str]:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _STDERR_BYTES))
    return file.read().decode(errors="replace").rstrip().splitlines()[-_STDERR_LINES:]


def _describe(check: _Check) -> list[str]:
    server, found = check.server, check.visit.result
    details = [one_line(note) for note in check.visit.notes]
    if found is None:
        state = f"failed: {check.visit.failure}"
        if check.stderr:
            details += ["The end of its stderr:", *(f"  {printable(line)}" for line in check.stderr)]
    else:
        state = f"ok, {found.identity}, {counted(len(found.tools), 'tool')}"
        if found.tools:
            details += table([_HEADINGS, *(_limits(server, tool) for tool in found.tools)], right=(2, 3, 7))
        details += [one_line(problem) for tool in found.tools for problem in _problems(tool)]
    return [one_line(f"{server.name}: {state}"), *(f"  {line}" for line in details)]


def _limits(server: Server, tool: Tool) -> list[str]:
    settings = server.for_tool(tool.name)
    if settings.hidden:
        return [tool.name, "hidden", *[""] * (len(_HEADINGS) - 2)]
    oversized = settings.oversized_arguments
    if oversized == "auto":
        oversized = "shrink" if tool.read_only else "reject"
    return [
        tool.name,
        "read-only" if tool.read_only else "changes state",
        f"{settings.max_tool_result_bytes:,}",
        f"{settings.preview:,}",
        settings.keep,
        "yes" if settings.retain else "no",
        settings.validation,
        f"{settings.max_argument_bytes:,}",
        oversized,
    ]


def _problems(tool: Tool) -> list[str]:
    return [
        f"{tool.name}: its {key} cannot be validated: {problem}"
        for key in ("inputSchema", "outputSchema")
        if codec.get(tool.definition, key) is not None and (problem := Schema(tool.definition[key]).problem)
    ]


def _unused_tables(checks: list[_Check]) -> list[str]:
    """A slip in a table's name is no error, yet it leaves the tool unhidden or its cap unset."""
    tables: dict[str, str] = {}
    used = set()
    for check in checks:
        found = check.visit.result
        tables |= check.server.tool_tables
        for place, glob in check.server.tool_tables.items():
            if found is None or any(
                tool.name == glob or fnmatchcase(tool.name, glob) for tool in found.tools
            ):
                used.add(place)
    return [one_line(f"{place} matches no tool.") for place in tables if place not in used]


def _conclusion(config: Config, failures: int) -> str:
    servers = counted(len(config.servers), "server")
    if failures:
        return f"{failures} of {servers} failed."
    added = f" The guard adds the tool {config.retrieval_tool}." if config.retrieval_tool else ""
    return one_line(f"{servers} ok.{added}")
