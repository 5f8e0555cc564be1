"""What a guarded entry is without the guard."""

import json
import re

from mcp_guard.clients.documents.layout import Table
from mcp_guard.clients.entry import CannotRewrite, Entry
from mcp_guard.clients.guard_line import GuardLine
from mcp_guard.clients.sign_in import client_keys, with_secret
from mcp_guard.clients.table import Client

ORIGINAL_KEYS = "MCP_REMOTE_ORIGINAL_KEYS"
"""The variable in which a converted URL entry lists the keys that its flags cannot express."""

_BEARER_VARIABLE = re.compile(r"Bearer \$\{(\w+)\}")


def unwrapped(entry: Entry, line: GuardLine, *, strict: bool = True) -> Table:
    """The entry's table without the guard. Unless `strict`, it may have keys that only the guard reads."""
    if not line.separable:
        raise CannotRewrite(f"the guard runs inside `{line.launcher[0]}`, so take it out by hand")
    if line.command:
        return entry.with_argv(line.command)
    if url := line.value("--url"):
        return entry.with_launch(_as_remote(entry, line, url, strict))
    raise CannotRewrite("it runs the guard on a config file, not on one server")


def _as_remote(entry: Entry, line: GuardLine, url: str, strict: bool) -> Table:
    client, transport = entry.client, line.value("--transport")
    replaced = ("command", "args", "env_vars", client.env_key)
    launch = {key: value for key, value in entry.launch.items() if key not in replaced}
    launch |= _address(client, url, transport, typed="type" in launch)

    env = dict(entry.mapping(client.env_key))
    original_keys = _original_keys(env.pop(ORIGINAL_KEYS, "{}"))
    launch |= _headers(entry, line, env)
    sign_in = _oauth_settings(line, env)
    launch |= client_keys(entry, sign_in, strict=strict)
    if env and client.name == "codex":
        raise CannotRewrite(f"Codex refuses `env` beside `url`, so remove {', '.join(env)} first")
    if env:
        launch[client.env_key] = env
    for key, value in original_keys.items():
        if value is None:
            launch.pop(key, None)
        else:
            launch[key] = value
    return with_secret(launch, sign_in["client_secret"]) if "client_secret" in sign_in else launch


def _address(client: Client, url: str, transport: str | None, *, typed: bool) -> Table:
    if client.name == "gemini" and transport == "http" and not typed:
        return {"httpUrl": url}
    if client.name == "opencode":
        return {"type": "remote", "url": url}
    if client.name != "codex" and (typed or transport or client.name == "claude-code"):
        return {"type": "sse" if transport == "sse" else client.http_type, "url": url}
    return {"url": url}


def _headers(entry: Entry, line: GuardLine, env: Table) -> Table:
    """The entry's keys for the guard's headers. The variables that held them are taken out of `env`."""
    client, keys = entry.client, Table()
    for option in line.values("--header-env"):
        name, _, variable = option.partition("=")
        if variable in env:
            keys.setdefault(client.headers_key, {})[name] = env.pop(variable)
        elif client.name == "codex":
            keys.setdefault("env_http_headers", {})[name] = variable
        else:
            raise CannotRewrite(f"the header {name} comes from {variable}, which the entry does not set")
    for option in line.values("--header"):
        name, _, value = (part.strip() for part in option.partition(":"))
        bearer = _BEARER_VARIABLE.fullmatch(value)
        if client.name == "codex" and name == "Authorization" and bearer:
            keys["bearer_token_env_var"] = bearer[1]
        elif client.variables == "none" and "${" in value:
            raise CannotRewrite(f"the header {name} has a variable, which {client.title} would not expand")
        else:
            keys.setdefault(client.headers_key, {})[name] = value
    return keys


def _oauth_settings(line: GuardLine, env: Table) -> dict[str, str]:
    """The guard's `--oauth-*` flags, by key. The variable that held the secret is taken out of `env`."""
    settings = {
        flag.removeprefix("--oauth-").replace("-", "_"): value
        for flag, value in line.options
        if flag.startswith("--oauth-")
    }
    if "scopes" in settings:
        settings["scopes"] = ",".join(line.values("--oauth-scopes"))
    if variable := settings.pop("client_secret_env", None):
        if variable not in env:
            raise CannotRewrite("its OAuth client secret comes from a variable which the entry does not set")
        settings["client_secret"] = env.pop(variable)
    return settings


def _original_keys(text: object) -> Table:
    try:
        return dict(json.loads(str(text)))
    except (TypeError, ValueError):
        raise CannotRewrite(f"{ORIGINAL_KEYS} does not hold a JSON object") from None
