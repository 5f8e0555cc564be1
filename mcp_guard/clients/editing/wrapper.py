"""Decide what `wrap` does with each entry of one file."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from mcp_guard.clients.editing.outcome import Decision
from mcp_guard.clients.editing.remote import check_convertible, converted
from mcp_guard.clients.entry import CannotRewrite, Entry
from mcp_guard.clients.guard_line import GuardLine, read_guard_line
from mcp_guard.clients.tool_names import retrieval_tool_name
from mcp_guard.errors import ConfigError

# Clients split arguments at spaces, expand variables in them, and hand them to a shell.
_UNSAFE_IN_NAME = re.compile(r"[^\w.@/:+-]+")
_HOLDS_ARGUMENTS = re.compile(r"^[^\s/\\]+\s|\s(?:-\S|[/~]|\.\.?/)")


class Wrapper:
    def __init__(self, entries: Iterable[Entry], launcher: list[str], preset: str, *, remote: bool) -> None:
        self._launcher = launcher
        self._run = [*launcher, "run", *(["--client", preset] if preset else [])]
        self._remote = remote
        self._owners: dict[str, str] = {}
        """For each retrieval tool in the file, the server that has it."""
        for entry in entries:
            with suppress(CannotRewrite):
                line = read_guard_line(entry.argv or [])
                if line and (name := line.value("--name")):
                    self._owners[retrieval_tool_name(name)] = entry.name
        check = read_guard_line([*self._run, "--name", "name", "--", "server"])
        if check is None or not check.separable or check.launcher != launcher:
            raise ConfigError("--command must start the guard on this machine, and end in `mcp-guard`")

    def decide(self, entry: Entry) -> Decision:
        argv = entry.argv
        if argv and (line := read_guard_line(argv)):
            return Decision(entry, self._already_guarded(line), tool=_retrieval_tool(line))
        if argv:
            _check_startable(entry, argv[0])
        elif entry.url:
            check_convertible(entry)
            if not self._remote:
                raise CannotRewrite("it is a URL, which --remote converts")
        else:
            raise CannotRewrite("it has no command of its own")
        name = self._distinct_name(entry.name)
        run = [*self._run, "--name", name]
        table = entry.with_argv([*run, "--", *argv]) if argv else converted(entry, run)
        said = "wrapped" if name == entry.name else f"wrapped, with --name {name}"
        return Decision(entry, said, table, retrieval_tool_name(name))

    def _distinct_name(self, server: str) -> str:
        name = base = _UNSAFE_IN_NAME.sub("-", server).strip("-") or "server"
        number = 1
        while self._owners.setdefault(retrieval_tool_name(name), server) != server:
            number += 1
            name = f"{base}-{number}"
        return name

    def _already_guarded(self, line: GuardLine) -> str:
        program = line.launcher[0]
        if line.launcher == self._launcher or not line.separable:
            return "already guarded"
        if os.path.isabs(program) and not os.path.exists(program):
            return f"already guarded, but {program} is gone: unwrap, then wrap again"
        return f"already guarded, through {program}: to change that, unwrap first"


def _retrieval_tool(line: GuardLine) -> str | None:
    name = line.value("--name")
    return retrieval_tool_name(name) if name and not line.values("--no-retain") else None


def _check_startable(entry: Entry, program: str) -> None:
    """Raises for what would work as it is, but not behind the guard."""
    table = entry.table
    environment = table.get("environment_id") or table.get("experimental_environment") or "local"
    if table.get("remote") is True or environment != "local":
        raise CannotRewrite("it runs on another machine, where the guard may not be installed")
    if table.get("sandboxEnabled"):
        raise CannotRewrite("it runs in the client's sandbox, where the guard may not keep results")
    if isinstance(table.get("dev"), dict) and table["dev"].get("debug"):
        raise CannotRewrite("the client's debugger (`dev.debug`) has to start it directly")
    if _HOLDS_ARGUMENTS.search(program) and not os.path.isfile(program):
        raise CannotRewrite("its `command` holds arguments too: move them to `args`, then wrap again")
