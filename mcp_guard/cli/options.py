"""The options that `run`, `call` and `check` share: the upstream, and one flag for each setting."""

import argparse
import os
import re
from typing import Any, Literal, get_args, get_origin

from mcp_guard.cli.early import split_command
from mcp_guard.cli.parser import Parser
from mcp_guard.clients.limits import PRESETS
from mcp_guard.config.load import load, variable_name
from mcp_guard.config.model import Config
from mcp_guard.config.remotes import checked_header, checked_transport, checked_url, last_of_each
from mcp_guard.config.settings import FIELDS, FLAG_KEYS, SIZE
from mcp_guard.config.table import Table, expand
from mcp_guard.config.targets import Remote
from mcp_guard.errors import ConfigError

_METAVARS = {"client": "NAME", "events": "FILE", "store": "URL"}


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
    settings = parser.add_argument_group(
        "settings",
        "Each is also a variable (MCP_GUARD_KEEP) and a config key (keep).\nA SIZE may be 128KB or 1MiB.",
    )
    for key in FLAG_KEYS:
        settings.add_argument(_flag(key), help=_help(key), **_form(key))


def read_options(parser: Parser, argv: list[str]) -> tuple[argparse.Namespace, Config]:
    own, command = split_command(argv)
    options, unknown = parser.parse_known_intermixed_args(own)
    if any(argument.partition("=")[0] == "--auth-token" for argument in unknown):
        parser.error(
            f"a token on a command line is visible to other users: set {variable_name('auth_token')}"
        )
    if unknown:
        parser.refuse(unknown[0], "put `--` before the server's command, and quote a value that holds spaces")
    remote = _remote(options)
    if remote and command is not None:
        parser.error("give either --url or `-- COMMAND`, not both")
    if not remote and command is None and options.config is None:
        parser.error("no server to guard: give `-- COMMAND`, --url URL or --config FILE")
    flags = Table({key: value for key in FLAG_KEYS if (value := getattr(options, key)) is not None}, _flag)
    listening = getattr(options, "listen", None) is not None
    return options, load(flags, options.config, remote or command, listening=listening)


def _flag(key: str) -> str:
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
        for key in ("header", "header_env", "transport"):
            if getattr(options, key) is not None:
                raise ConfigError(f"{_flag(key)} needs --url")
        return None
    headers = [*map(_header, options.header or ()), *map(_header_from_variable, options.header_env or ())]
    transport = checked_transport(options.transport, "--transport")
    return Remote(checked_url(options.url, "--url"), last_of_each(headers), transport)


def _header(argument: str) -> tuple[str, str]:
    name, colon, value = argument.partition(":")
    if not colon:
        raise ConfigError("--header should be 'Name: value', with a colon")
    return checked_header(name, expand(value, "--header"), "--header")


def _header_from_variable(argument: str) -> tuple[str, str]:
    name, _, variable = argument.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", variable):
        raise ConfigError("--header-env should be Name=VARIABLE: the variable's name, with no `$`")
    name, value = checked_header(name, os.environ.get(variable, ""), "--header-env")
    if not value:
        # Once a shell has expanded `Name=$TOKEN`, what stands for the variable is the token itself.
        like_a_name = variable.isupper() and max(map(len, variable.split("_"))) < 16
        shown = f"the variable {variable}" if like_a_name else "a variable"
        raise ConfigError(f"--header-env {name} names {shown}, which is unset or empty")
    return name, value
