"""Turn a URL entry into one that starts the guard. `clients.unwrapping` is the way back."""

import json
import re
from dataclasses import replace

from mcp_guard.clients.documents.layout import Table
from mcp_guard.clients.editing.secrets import is_plain_url, names_a_secret
from mcp_guard.clients.entry import CannotRewrite, Entry
from mcp_guard.clients.guard_line import read_guard_line
from mcp_guard.clients.sign_in import settings_to_carry, with_secret
from mcp_guard.clients.unwrapping import ORIGINAL_KEYS, unwrapped

_URL_KEYS = ("url", "httpUrl")
_CODEX_HEADER_KEYS = ("env_http_headers", "bearer_token_env_var")
# A stdio entry cannot hold these. They are noted in its `env`, so each may have only a harmless value.
_MOVED_KEYS = ("oauth", "auth", "scopes", "transport", "transportType", "args", "env", "environment")
_SECRET_VARIABLE = "MCP_OAUTH_CLIENT_SECRET"
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def check_convertible(entry: Entry) -> None:
    """Raise CannotRewrite, with the reason, for a URL entry that would not work as well behind the guard."""
    launch = entry.launch
    names = [*entry.mapping(entry.client.headers_key), *entry.mapping("env_http_headers")]
    if not (
        settings_to_carry(entry) or launch.get("bearer_token_env_var") or any(map(names_a_secret, names))
    ):
        raise CannotRewrite("no header authenticates it, so the client may hold its OAuth tokens")
    if not is_plain_url(entry.url or ""):
        raise CannotRewrite("its URL may hold a secret or is not HTTP, and would go on a command line")
    if None in launch.values():
        raise CannotRewrite("one of its keys is null")
    if clash := next((key for key in ("args", "env_vars", entry.client.env_key) if launch.get(key)), None):
        raise CannotRewrite(f"it has both a URL and `{clash}`")


def converted(entry: Entry, run: list[str]) -> Table:
    """The entry's table, starting the guard. `run` is the guard's command line, up to the upstream."""
    argv = [*run, "--url", entry.url or "", *(["--transport", entry.transport] if entry.transport else [])]
    env: Table = {}
    for name, value in entry.mapping(entry.client.headers_key).items():
        if not _NAME.fullmatch(name) or not isinstance(value, str) or not value.strip():
            raise CannotRewrite(f"its header {name!r} has an odd name or no text")
        variable = "MCP_HEADER_" + re.sub(r"\W", "_", name).upper()
        env[variable] = value
        argv += ["--header-env", f"{name}={variable}"]
    passed_on, options = _codex_variables(entry)
    argv += options
    for key, value in settings_to_carry(entry).items():
        if key == "client_secret":
            env[_SECRET_VARIABLE] = value
            argv += ["--oauth-client-secret-env", _SECRET_VARIABLE]
        else:
            argv += [f"--oauth-{key.replace('_', '-')}", value]

    launch = _stdio_launch(entry, argv, env, passed_on)
    if lost := _lost_keys(entry, launch):
        if not lost.keys() <= {"type", entry.client.headers_key, *_MOVED_KEYS} or any(
            isinstance(value, dict) and value and key not in ("oauth", "auth") for key, value in lost.items()
        ):
            raise CannotRewrite(f"`unwrap` could not restore its `{next(iter(lost))}`")
        lost = with_secret(lost, "") if _SECRET_VARIABLE in env else lost
        launch = _stdio_launch(entry, argv, {**env, ORIGINAL_KEYS: json.dumps(lost)}, passed_on)
    return entry.with_launch(launch)


def _codex_variables(entry: Entry) -> tuple[list[str], list[str]]:
    """The variables that Codex has to pass on, and the options that make headers of them."""
    variables, options = [], []
    for name, variable in entry.mapping("env_http_headers").items():
        variables.append(variable)
        options += ["--header-env", f"{name}={variable}"]
    if token := entry.launch.get("bearer_token_env_var"):
        variables.append(token)
        options += ["--header", f"Authorization: Bearer ${{{token}}}"]
    if not all(isinstance(name, str) and name.isidentifier() for name in variables):
        raise CannotRewrite("something other than a variable's name stands where one belongs")
    return variables, options


def _stdio_launch(entry: Entry, argv: list[str], env: Table, passed_on: list[str]) -> Table:
    client, launch = entry.client, Table()
    for key, value in entry.launch.items():
        if key == "type":
            launch[key] = client.stdio_type
        elif key in _URL_KEYS:
            launch |= (
                {"command": argv} if client.name == "opencode" else {"command": argv[0], "args": argv[1:]}
            )
        elif key not in (client.headers_key, *_CODEX_HEADER_KEYS, *_MOVED_KEYS):
            launch[key] = value
    return launch | {key: value for key, value in (("env_vars", passed_on), (client.env_key, env)) if value}


def _lost_keys(entry: Entry, launch: Table) -> Table:
    """The keys that `unwrap` would get wrong, with their right values: None for one that was absent."""
    guarded = replace(entry, table=entry.with_launch(launch))
    line = read_guard_line(guarded.argv or [])
    back = replace(entry, table=unwrapped(guarded, line)).launch if line else {}
    return {
        key: entry.launch.get(key) for key in entry.launch | back if entry.launch.get(key) != back.get(key)
    }
