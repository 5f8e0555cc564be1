"""Decide what `wrap` does with each entry of one file."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from mcp_guard.clients.editing.outcome import Decision
from mcp_guard.clients.editing.remote import check_convertible, converted
from mcp_guard.clients.entry import CannotRewrite, Entry
from mcp_guard.clients.guard_line import GuardLine, Option, read_guard_line
from mcp_guard.clients.tool_names import needs_entry, retrieval_tool_name
from mcp_guard.errors import ConfigError

# Clients split arguments at spaces, expand variables in them, and hand them to a shell.
_UNSAFE_IN_NAME = re.compile(r"[^\w.@/:+-]+")
_HOLDS_ARGUMENTS = re.compile(r"^[^\s/\\]+\s|\s(?:-\S|[/~]|\.\.?/)")


class Wrapper:
    def __init__(
        self,
        entries: Iterable[Entry],
        launcher: list[str],
        preset: str,
        *,
        remote: bool,
        settings: Sequence[Option] = (),
    ) -> None:
        """`settings` go into each new entry, and into each that is guarded already."""
        self._launcher, self._preset, self._remote, self._settings = launcher, preset, remote, settings
        self._client = [("--client", preset)] if preset else []
        self._owners: dict[str, str] = {}
        """For each retrieval tool in the file, the server that has it."""
        for entry in entries:
            with suppress(CannotRewrite):
                line = read_guard_line(entry.argv or [])
                if line and (name := line.value("--name")):
                    self._owners[retrieval_tool_name(name)] = entry.name
        check = read_guard_line(GuardLine(launcher, [*self._client, ("--name", "a")], ["server"]).argv)
        if check is None or not check.separable or check.launcher != launcher:
            raise ConfigError("--command must start the guard on this machine, and end in `mcp-guard`")

    def decide(self, entry: Entry) -> Decision:
        argv = entry.argv
        if argv and (line := read_guard_line(argv)):
            return self._update(entry, line)
        if argv:
            _check_startable(entry, argv[0])
        elif entry.url:
            check_convertible(entry)
            if not self._remote:
                raise CannotRewrite("it is a URL, which --remote converts")
        else:
            raise CannotRewrite("it has no command of its own")
        name = self._distinct_name(entry.name)
        options = [
            *self._client,
            ("--name", name),
            *_entry_option(entry, name, self._preset),
            *self._settings,
        ]
        line = GuardLine(self._launcher, options, argv or [])
        _check_quoting(entry, line)
        table = entry.with_argv(line.argv) if argv else converted(entry, line.argv)
        said = "wrapped" if name == entry.name else f"wrapped, with --name {name}"
        if not argv and "--oauth-client-id" in (replace(entry, table=table).argv or []):
            said += "; you will be asked to sign in again"
        return Decision(entry, said, table, _retrieval_tool(line))

    def _update(self, entry: Entry, line: GuardLine) -> Decision:
        """Give a guarded entry the new settings, and keep its --entry true to its key."""
        if not line.separable:
            said = "already guarded" + (": add the settings by hand" if self._settings else "")
            return Decision(entry, said, tool=_retrieval_tool(line))
        updated = line.with_options(self._settings)
        keyed = _entry_option(entry, line.value("--name") or "", line.value("--client"))
        if line.value("--entry") not in (None, entry.name):
            updated = updated.without("--entry").with_options(keyed)
        elif line.is_as_wrap_writes and _retrieval_tool(line.with_options(keyed)) == _retrieval_tool(line):
            updated = updated.with_options(keyed)
        if updated == line:
            return Decision(entry, self._already_guarded(line), tool=_retrieval_tool(line))
        _check_quoting(entry, updated)
        flags = {flag for flag, _ in {*updated.options} ^ {*line.options}}
        said = f"already guarded; updated {' '.join(sorted(flags))}"
        return Decision(entry, said, entry.with_argv(updated.argv), _retrieval_tool(updated))

    def _distinct_name(self, server: str) -> str:
        name = base = _UNSAFE_IN_NAME.sub("-", server).strip("-") or "server"
        number = 1
        while self._owners.setdefault(retrieval_tool_name(name), server) != server:
            number += 1
            name = f"{base}-{number}"
        return name

    def _already_guarded(self, line: GuardLine) -> str:
        program = line.launcher[0]
        if line.launcher == self._launcher:
            return "already guarded"
        if os.path.isabs(program) and not os.path.exists(program):
            return f"already guarded, but {program} is gone: unwrap, then wrap again"
        return f"already guarded, through {program}: to change that, unwrap first"


def _entry_option(entry: Entry, name: str, preset: str | None) -> list[Option]:
    """`--entry KEY`, where it is of use and the key would reach the guard unchanged."""
    is_safe = not _UNSAFE_IN_NAME.search(entry.name) and entry.name[:1] not in ("", "-")
    return [("--entry", entry.name)] if is_safe and needs_entry(name, preset, entry.name) else []


def _retrieval_tool(line: GuardLine) -> str | None:
    name = line.value("--name")
    if not name or line.values("--no-retain"):
        return None
    return retrieval_tool_name(name, line.value("--client"), line.value("--entry"))


def _check_quoting(entry: Entry, line: GuardLine) -> None:
    """On Windows, Cline hands the command to a shell without quotes."""
    if sys.platform == "win32" and entry.client.name == "cline":
        for _, word in line.options:
            if " " in word:
                raise CannotRewrite(f"Cline would split {word} at its space: give a path without one")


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
