"""The options that `run`, `call` and `check` share: the upstream, and one flag for each setting."""

import argparse
import os
import re
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from mcp_guard.cli.early import split_command
from mcp_guard.cli.parser import Parser
from mcp_guard.clients.limits import PRESETS
from mcp_guard.config.load import load, variable_name
from mcp_guard.config.remotes import (
    check_together,
    checked_header,
    checked_transport,
    checked_url,
    last_of_each,
    oauth_values,
)
from mcp_guard.config.settings import FIELDS, FLAG_KEYS, SIZE, Config
from mcp_guard.config.table import Table, expand
from mcp_guard.config.targets import OAuthOptions, Remote
from mcp_guard.errors import ConfigError

_METAVARS = {"client": "NAME", "events": "FILE", "store": "URL"}

_OAUTH_FLAGS = {
    "client_id": ("ID", "the id of an OAuth client that you registered"),
    "client_secret_env": ("VARIABLE", "the variable that holds its secret"),
    "redirect_uri": ("URI", "where the browser returns, such as http://127.0.0.1:8765/callback"),
    "scopes": ("A,B", "the scopes to ask for; default: those that the server suggests"),
    "issuer": ("URL", "the one authorization server to use"),
    "client_metadata_url": ("URL", "a Client ID Metadata Document, in place of a client id"),
}
_SECRET_FLAGS = {
    "--auth-token": f"a token on a command line is visible to other users: set {variable_name('auth_token')}",
    "--oauth-client-secret": "other users can see a secret on a command line: use --oauth-client-secret-env",
}


def add_options(parser: Parser) -> None:
    upstream = parser.add_argument_group("upstream", "One of `-- COMMAND [ARG...]`, --url and --config.")
    upstream.add_argument("--url", help="a server on Streamable HTTP or SSE")
    upstream.add_argument(
        "--header", action="append", metavar="'K: V'", help="a header for --url; V may hold ${VARIABLE}"
    )
    upstream.add_argument(
        "--header-env", action="append", metavar="K=VARIABLE", help="a header whose value is in a variable"
    )
    upstream.add_argument("--transport", metavar="http|sse", help="default: try http, then sse")
    upstream.add_argument(
        "--config", metavar="FILE", help="a TOML file of settings and servers, or a client's own config"
    )
    oauth = parser.add_argument_group("signing in", "OAuth for --url. Many servers need none of these.")
    for key, (metavar, text) in _OAUTH_FLAGS.items():
        action = "append" if key == "scopes" else "store"
        oauth.add_argument(flag_of(f"oauth_{key}"), action=action, metavar=metavar, help=text)
    add_settings(parser)


def add_settings(parser: Parser, keys: Iterable[str] = FLAG_KEYS) -> None:
    settings = parser.add_argument_group(
        "settings",
        "Each is also a variable (MCP_GUARD_KEEP) and a config key (keep).\nA SIZE may be 128KB or 1MiB.",
    )
    for key in keys:
        settings.add_argument(flag_of(key), help=_help(key), **_form(key))


def read_options(parser: Parser, argv: list[str]) -> tuple[argparse.Namespace, Config]:
    own, command = split_command(argv)
    options, unknown = parser.parse_known_intermixed_args(own)
    for argument in unknown:
        if advice := _SECRET_FLAGS.get(argument.partition("=")[0]):
            parser.error(advice)
    if unknown:
        parser.refuse(unknown[0], "put `--` before the server's command, and quote a value that holds spaces")
    remote = _remote(options)
    if remote and command is not None:
        parser.error("give either --url or `-- COMMAND`, not both")
    if not remote and command is None and options.config is None:
        parser.error("no server to guard: give `-- COMMAND`, --url URL or --config FILE")
    flags = Table({key: value for key in FLAG_KEYS if (value := getattr(options, key)) is not None}, flag_of)
    listening = getattr(options, "listen", None) is not None
    return options, load(flags, options.config, remote or command, listening=listening)


def flag_of(key: str) -> str:
    return "--" + key.replace("_", "-")


def _form(key: str) -> dict[str, Any]:
    field = FIELDS[key]
    if field.annotation is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(field.annotation) is tuple:
        return {"action": "append", "metavar": "A,B"}
    if get_origin(field.annotation) is Literal:
        return {"metavar": "|".join(get_args(field.annotation))}
    if SIZE in field.metadata:
        return {"metavar": "SIZE"}
    return {"metavar": "N" if field.annotation in (int, float) else _METAVARS.get(key)}


def _help(key: str) -> str:
    field = FIELDS[key]
    if key == "client":
        return f"{field.description}: {', '.join(PRESETS)}"
    return f"{field.description}" + (f" (default: {str(field.default).lower()})" if field.default else "")


def _remote(options: argparse.Namespace) -> Remote | None:
    if options.url is None:
        for key in ("header", "header_env", "transport", *(f"oauth_{key}" for key in _OAUTH_FLAGS)):
            if getattr(options, key) is not None:
                raise ConfigError(f"{flag_of(key)} needs --url")
        return None
    headers = [*map(_header, options.header or ()), *map(_header_from_variable, options.header_env or ())]
    transport = checked_transport(options.transport, "--transport")
    return Remote(checked_url(options.url, "--url"), last_of_each(headers), transport, _oauth(options))


def _oauth(options: argparse.Namespace) -> OAuthOptions:
    given = {key: value for key in _OAUTH_FLAGS if (value := getattr(options, f"oauth_{key}")) is not None}
    if (variable := given.pop("client_secret_env", None)) is not None:
        if not re.fullmatch(r"[A-Za-z_]\w*", variable):
            raise ConfigError("--oauth-client-secret-env should be a variable's name, with no `$`")
        given["client_secret"] = _value_of(variable, "--oauth-client-secret-env").replace("${", "$${")
        del os.environ[variable]  # so that no child, such as the browser, inherits it
    flags = Table(given, lambda key: flag_of(f"oauth_{key}"))
    oauth = OAuthOptions(**oauth_values(flags))
    check_together(oauth, flags)
    return oauth


def _header(argument: str) -> tuple[str, str]:
    name, colon, value = argument.partition(":")
    if not colon:
        raise ConfigError("--header should be 'Name: value', with a colon")
    return checked_header(name, expand(value, "--header"), "--header")


def _header_from_variable(argument: str) -> tuple[str, str]:
    name, _, variable = argument.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", variable):
        raise ConfigError("--header-env should be Name=VARIABLE: the variable's name, with no `$`")
    name, _ = checked_header(name, "", "--header-env")
    return checked_header(name, _value_of(variable, f"--header-env {name}"), "--header-env")


def _value_of(variable: str, flag: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    # Once a shell has expanded `$TOKEN`, what stands for the variable is the token itself.
    like_a_name = variable.isupper() and max(map(len, variable.split("_"))) < 16
    shown = f"the variable {variable}" if like_a_name else "a variable"
    raise ConfigError(f"{flag} names {shown}, which is unset or empty")
