"""The URL and headers of a server. Either may hold a secret, so no error here shows a value."""

import re
from collections.abc import Iterable
from typing import get_args
from urllib.parse import urlsplit

from mcp_guard.config.table import Table
from mcp_guard.config.targets import COMMAND_KEYS, Remote, Transport
from mcp_guard.errors import ConfigError


def checked_url(url: str, place: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and " " not in parts.netloc
        )
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise ConfigError(f"{place} should be an http:// or https:// URL, such as https://example.com/mcp")
    return url


def checked_header(name: str, value: str, place: str) -> tuple[str, str]:
    name, value = name.strip(), value.strip()
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ConfigError(f"{place} has a bad header name: use letters, digits and hyphens, as in X-Api-Key")
    if not re.fullmatch(r"[\t -~]*", value):
        raise ConfigError(f"{place} has a bad value for {name}: it should be one line of printable ASCII")
    return name, value


def checked_transport(text: str | None, place: str) -> Transport | None:
    if text is None:
        return None
    choices: tuple[Transport, ...] = get_args(Transport)
    for choice in choices:
        if choice == text.strip().lower():
            return choice
    raise ConfigError(f"{place} should be 'http' (Streamable HTTP) or 'sse'")


def completed(remote: Remote, table: Table) -> Remote:
    """`remote` with the headers and transport of its table, which beat those of flags."""
    table.refuse(COMMAND_KEYS, "is for a server with a command, and this one has a URL")
    own = [
        checked_header(*header, table.place("headers")) for header in table.table("headers").texts().items()
    ]
    transport = checked_transport(table.text("transport"), table.place("transport"))
    return Remote(remote.url, last_of_each([*remote.headers.items(), *own]), transport or remote.transport)


def listed_remote(table: Table) -> Remote:
    return completed(Remote(checked_url(table.text("url") or "", table.place("url"))), table)


def last_of_each(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return dict({name.lower(): (name, value) for name, value in headers}.values())
