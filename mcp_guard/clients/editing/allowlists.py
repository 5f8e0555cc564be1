"""Lists of allowed tools that would hide the retrieval tool. They are the user's, so we only advise."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from mcp_guard.clients.documents.layout import Table
from mcp_guard.clients.entry import ALLOWED_TOOLS_KEYS, Entry
from mcp_guard.clients.file import table_at


def lines_to_add(root: Table, entry: Entry, tool: str) -> Iterator[tuple[str, str]]:
    """Each list that hides the tool, with the line that it lacks."""
    for key in ALLOWED_TOOLS_KEYS:
        allowed = entry.table.get(key)
        if isinstance(allowed, list) and tool not in allowed and "*" not in allowed:
            yield key, f'"{tool}",'
    if entry.client.name == "zed":
        yield from _zed_profiles(root, entry.name, tool)
    elif entry.client.name == "opencode":
        yield from _opencode_rules(root, entry.name, tool)


def _zed_profiles(root: Table, server: str, tool: str) -> Iterator[tuple[str, str]]:
    for name in table_at(root, ("agent", "profiles")):
        profile = ("agent", "profiles", name)
        place = (*profile, "context_servers", server, "tools")
        tools = table_at(root, place)
        open_to_all = table_at(root, profile).get("enable_all_context_servers")
        if any(tools.values()) and not tools.get(tool, open_to_all):
            yield ".".join(place), f'"{tool}": true,'


def _opencode_rules(root: Table, server: str, tool: str) -> Iterator[tuple[str, str]]:
    full_name = f"{server}_{tool}"
    for key, denied, allowed in (("tools", False, "true"), ("permission", "deny", '"allow"')):
        rules = table_at(root, (key,))
        verdicts = [verdict for glob, verdict in rules.items() if fnmatchcase(full_name, glob)]
        in_use = any(glob.startswith(f"{server}_") and verdict != denied for glob, verdict in rules.items())
        if in_use and verdicts[-1:] == [denied]:  # the last rule that matches wins
            yield key, f'"{full_name}": {allowed},'
