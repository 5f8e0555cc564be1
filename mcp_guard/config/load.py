"""Put flags, variables and the file together into the Config of one run."""

from collections.abc import Sequence

from mcp_guard.clients.tool_names import retrieval_tool_name
from mcp_guard.config import layers, recursion
from mcp_guard.config.commands import additions, given_command, guard_name, listed_command, refuse_keys
from mcp_guard.config.file import ConfigFile, read_file
from mcp_guard.config.model import Config, Server
from mcp_guard.config.precedence import settings_of, tool_lookup
from mcp_guard.config.remotes import completed, listed_remote
from mcp_guard.config.settings import FIELDS, SERVER_KEYS
from mcp_guard.config.table import Table
from mcp_guard.config.targets import Command, Remote, Target
from mcp_guard.errors import ConfigError

_SHARED_KEYS = tuple(key for key in FIELDS if key not in SERVER_KEYS)


def load(
    flags: Table, path: str | None, upstream: Sequence[str] | Remote | None, *, listening: bool
) -> Config:
    """`upstream` is a command or a URL from the command line. Without one, the file's servers are run."""
    flags, variables, file = layers.read_flags(flags), layers.read_variables(), read_file(path)
    top = layers.read_top(file.top)
    sections = {key: layers.read_server(table) for key, table in file.servers.items()}
    name, targets = _targets(str(flags.values.get("name", "")), file, upstream)
    shared = [top.layer, variables, flags._replace(values={**flags.values, "name": name})]

    servers, retains = [], False
    for key, target in targets.items():
        own = sections.get(key) or layers.Section(Table({}, str), {})
        if len(targets) > 1:
            refuse_keys(own.layer, _SHARED_KEYS, "is shared by all servers: move it to the top of the file")
        stack, tools = [*shared, own.layer], [top.tools, own.tools]
        listings = [table.table("tools") for table in (file.top, file.top.table("servers").table(key))]
        globs = {listing.place(glob): glob for listing in listings for glob in listing.values}
        server = Server(
            key, target, settings_of(stack, listening=listening), tool_lookup(stack, tools), globs
        )
        servers.append(server)
        retains |= server.for_tool("").retain
        retains |= any(table.values.get("retain") for tables in tools for table in tables.values())
    return Config(
        servers[0].settings if len(servers) == 1 else settings_of(shared, listening=listening),
        tuple(servers),
        retrieval_tool_name(name) if retains else None,
    )


def _targets(
    name_flag: str, file: ConfigFile, upstream: Sequence[str] | Remote | None
) -> tuple[str, dict[str, Target]]:
    """The guard's name, and its upstreams by their keys."""
    if upstream is None:
        targets = _listed_targets(file)
        words = [
            word for to in targets.values() for word in (to.argv if isinstance(to, Command) else [to.url])
        ]
        return guard_name(name_flag, file, words), targets
    if isinstance(upstream, Remote):
        name = guard_name(name_flag, file, [upstream.url])
        return name, {name: completed(upstream, additions(file, name))}
    name = guard_name(name_flag, file, upstream)
    return name, {name: given_command(upstream, file, name)}


def _listed_targets(file: ConfigFile) -> dict[str, Target]:
    marker, listing = recursion.marker_for(file.path), file.top.table("servers")
    targets: dict[str, Target] = {}
    for key, table in file.servers.items():
        if ("command" in table.values) == ("url" in table.values):
            raise listing.error(key, "should have either a command or a url")
        if "url" in table.values:
            targets[key] = listed_remote(table)
            continue
        command = listed_command(file, key)
        if recursion.runs_this_file(command, file.path):
            raise listing.error(key, "starts mcp-guard on this same file: remove that server")
        targets[key] = command._replace(env={**command.env, **marker})
    if not targets:
        raise ConfigError(f"{file.path} has no server to run: add one, or give `-- COMMAND` or --url")
    return targets
