"""`mcp-guard wrap`: put the guard before each server in a client's config."""

from collections.abc import Iterator

from mcp_guard.cli.client_configs import carry_out, make_parser
from mcp_guard.clients.editing.launcher import chosen_launcher, installed_launcher, is_temporary
from mcp_guard.clients.editing.locations import is_in_project
from mcp_guard.clients.editing.outcome import Plan, make_plan
from mcp_guard.clients.editing.wrapper import Wrapper
from mcp_guard.clients.file import ClientFile


def main(argv: list[str]) -> int:
    parser = make_parser("wrap", "Put the guard before each stdio server in a client's config.")
    parser.add_argument(
        "--remote", action="store_true", help="also convert URL entries that authenticate by header"
    )
    parser.add_argument(
        "--command", help="how the client starts the guard; default: the full path of this installation"
    )
    options = parser.read(argv)
    launcher = installed_launcher() if options.command is None else chosen_launcher(options.command)

    def plan_for(file: ClientFile) -> Plan:
        preset = (options.client or file.client).name
        return make_plan(file, Wrapper(file.entries(), launcher, preset, remote=options.remote).decide)

    def advice(plan: Plan) -> Iterator[str]:
        if not plan.changes:
            return
        redo = "wrap with" if options.dry_run else "unwrap, then wrap with"
        if not (options.client or plan.file.client).name:
            yield f"the client is unknown, so the cap is the default. To fit it, {redo} --client NAME."
        if options.command is None and is_in_project(plan.file.path, plan.file.client):
            yield f"the guard's path is this machine's. If others share the file, {redo} --command mcp-guard."
        if options.command is None and is_temporary(launcher):
            yield f"{launcher[0]} is in a cache that may be cleared. Install the guard, and {redo} that."

    return carry_out("wrap", options, plan_for, advice)
