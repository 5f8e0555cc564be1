"""The names that the client sees: `<server>__<name>`.

A prefix never holds the separator or ends in part of it, so the first separator always splits a
name rightly. A name that had to be altered ends in a digest of the original, and no other does.
"""

import hashlib
import re
from collections.abc import Collection, Container

SEPARATOR = "__"

MAX_NAME_LENGTH = 64 - len("mcp__mcp-guard__")
"""Model APIs take 64 characters, of which a client spends some on its own name for the guard."""

MAX_PREFIX_LENGTH = 24

# The protocol allows dots as well, but model APIs refuse the whole tool list for one.
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]+")
_BETWEEN_WORDS = re.compile(r"[^A-Za-z0-9-]+")
_DIGEST = re.compile(r"--[0-9a-f]{8}\Z")


def prefixes(servers: Collection[str]) -> dict[str, str]:
    """A distinct prefix for each server, whatever their order. A fit name is its own prefix."""
    found = {server: server for server in servers if _as_prefix(server) == server}
    taken = set(found)
    for server in sorted(set(servers) - taken):
        prefix = _as_prefix(server)
        found[server] = _with_digest(prefix, server, MAX_PREFIX_LENGTH, taken) if prefix in taken else prefix
        taken.add(found[server])
    return found


def shown_name(prefix: str, own: str, taken: Container[str] = ()) -> str:
    name = join(prefix, own)
    if len(name) <= MAX_NAME_LENGTH and not _FORBIDDEN.search(own) and not is_altered(name):
        return name
    return _with_digest(_FORBIDDEN.sub("_", name), own, MAX_NAME_LENGTH, taken)


def is_altered(shown: str) -> bool:
    """Whether it takes the server's list to tell what this name stands for."""
    return _DIGEST.search(shown) is not None


def join(prefix: str, own: str) -> str:
    return f"{prefix}{SEPARATOR}{own}"


def split(shown: object) -> tuple[str, str]:
    """The prefix and the rest. The prefix is empty if there is none."""
    if not isinstance(shown, str) or SEPARATOR not in shown:
        return "", ""
    prefix, _, rest = shown.partition(SEPARATOR)
    return prefix, rest


def _as_prefix(server: str) -> str:
    return _BETWEEN_WORDS.sub("_", server).lstrip("_")[:MAX_PREFIX_LENGTH].rstrip("_") or "server"


def _with_digest(readable: str, original: str, length: int, taken: Container[str]) -> str:
    digest = original
    while True:
        digest = hashlib.sha256(digest.encode(errors="surrogatepass")).hexdigest()
        ending = f"--{digest[:8]}"
        name = readable[: length - len(ending)] + ending
        if name not in taken:
            return name
