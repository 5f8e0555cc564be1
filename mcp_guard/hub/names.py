"""What the client calls a server's tools, prompts and resources.

A name is `<server>__<name>`. A prefix never holds the separator or ends in part of it, so the first
separator always splits a name rightly. A name that had to be altered ends in a digest of the original,
and no other does.

URIs reach the client as the servers wrote them. A URI or template belongs to the first server that
showed it, and the same one from another server gets an alias, `mcp-guard:<server>/<uri>`. So no
resource hides another, and none is read from the wrong server.
"""

import hashlib
import re
from collections.abc import Collection, Container, Mapping

from mcp_guard.hub.backend import Backend
from mcp_guard.rpc.bounds import BoundedDict

SEPARATOR = "__"

MAX_NAME_LENGTH = 64 - len("mcp__mcp-guard__")
"""Model APIs take 64 characters, of which a client spends some on its own name for the guard."""

MAX_PREFIX_LENGTH = 24

# The protocol allows dots as well, but model APIs refuse the whole tool list for one.
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]+")
_BETWEEN_WORDS = re.compile(r"[^A-Za-z0-9-]+")
_DIGEST = re.compile(r"--[0-9a-f]{8}\Z")

ALIAS_SCHEME = "mcp-guard:"

MAX_REMEMBERED = 100_000
_LONGEST_REMEMBERED = 2048  # a data: URI can be any size

_EXPRESSION = re.compile(r"\{[^{}]*\}")


def prefixes(servers: Collection[str]) -> dict[str, str]:
    """A distinct prefix for each server, whatever their order. A fit name is its own prefix."""
    found = {server: server for server in servers if _as_prefix(server) == server}
    taken = set(found)
    for server in sorted(set(servers) - taken):
        prefix = _as_prefix(server)
        found[server] = _with_digest(prefix, server, MAX_PREFIX_LENGTH, taken) if prefix in taken else prefix
        taken.add(found[server])
    return {server: found[server] for server in servers}


def shown_name(prefix: str, own: str, taken: Container[str] = ()) -> str:
    """The name of a tool or prompt for the client, altered if a model's API would refuse it."""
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


class Uris:
    """Which server each URI and template belongs to. The `show` methods give what the client sees."""

    def __init__(self, by_prefix: Mapping[str, Backend]) -> None:
        self._by_prefix = by_prefix
        self._owners: BoundedDict[str, Backend] = BoundedDict(MAX_REMEMBERED)
        self._templates: dict[tuple[str, ...], Backend] = {}
        """By the literal text around their expressions."""

    def show_listed(self, server: Backend, uri: str) -> str:
        return _shown(server, uri, self._claim(server, uri))

    def show_template(self, server: Backend, template: str) -> str:
        literals = tuple(_EXPRESSION.split(template))
        if len(self._templates) < MAX_REMEMBERED:
            self._templates.setdefault(literals, server)
        return _shown(server, template, self._templates.get(literals))

    def show_mentioned(self, server: Backend, uri: str) -> str:
        """Show a URI in a result or a notification, which may come from another server's template."""
        owner = self._owners.get(uri) or self._template_owner(uri) or self._claim(server, uri)
        return _shown(server, uri, owner)

    def find_exact(self, shown: str) -> tuple[Backend, str] | None:
        """The server and its own URI, for an alias or a URI that was shown."""
        if shown.startswith(ALIAS_SCHEME):
            prefix, _, uri = shown.removeprefix(ALIAS_SCHEME).partition("/")
            if prefix in self._by_prefix:
                return self._by_prefix[prefix], uri
        return (self._owners[shown], shown) if shown in self._owners else None

    def find(self, shown: str) -> tuple[Backend, str] | None:
        """As `find_exact`, and also for a template or a URI that fits one."""
        if found := self.find_exact(shown):
            return found
        owner = self._templates.get(tuple(_EXPRESSION.split(shown))) or self._template_owner(shown)
        return (owner, shown) if owner else None

    def _claim(self, server: Backend, uri: str) -> Backend:
        return server if len(uri) > _LONGEST_REMEMBERED else self._owners.setdefault(uri, server)

    def _template_owner(self, uri: str) -> Backend | None:
        """Of the templates that fit, the one that spells out most."""
        fitting = [literals for literals in self._templates if _fits(uri, literals)]
        best = max(fitting, key=lambda literals: sum(map(len, literals)), default=())
        return self._templates.get(best)


def _shown(server: Backend, uri: str, owner: Backend | None) -> str:
    is_plain = owner is server and not uri.startswith(ALIAS_SCHEME)  # the server may be a hub too
    return uri if is_plain else f"{ALIAS_SCHEME}{server.prefix}/{uri}"


def _fits(uri: str, literals: tuple[str, ...]) -> bool:
    """Whether a URI fits a template. Any text may stand for an expression, as servers differ on that."""
    if len(literals) == 1:
        return uri == literals[0]
    if not uri.startswith(literals[0]):
        return False
    position = len(literals[0])
    for literal in literals[1:-1]:
        position = uri.find(literal, position)
        if position < 0:
            return False
        position += len(literal)
    return uri.endswith(literals[-1], position)
