"""Whose each resource is.

URIs reach the client as the servers wrote them. A URI or template belongs to the first server that
showed it, and the same one from another server gets an alias, `mcp-guard:<server>/<uri>`. So no
resource hides another, and none is read from the wrong server.
"""

import re
from collections import OrderedDict
from collections.abc import Mapping

from mcp_guard.hub.link import Link

ALIAS_SCHEME = "mcp-guard:"

MAX_REMEMBERED = 100_000
_LONGEST_REMEMBERED = 2048  # a data: URI can be any size

_EXPRESSION = re.compile(r"\{[^{}]*\}")


class Uris:
    def __init__(self, by_prefix: Mapping[str, Link]) -> None:
        self._by_prefix = by_prefix
        self._owners: OrderedDict[str, Link] = OrderedDict()
        self._templates: dict[tuple[str, ...], Link] = {}
        """By the literal text around their expressions."""

    def show_listed(self, link: Link, uri: str) -> str:
        return _shown(link, uri, self._claim(link, uri))

    def show_template(self, link: Link, template: str) -> str:
        literals = tuple(_EXPRESSION.split(template))
        if len(self._templates) < MAX_REMEMBERED:
            self._templates.setdefault(literals, link)
        return _shown(link, template, self._templates.get(literals))

    def show_mentioned(self, link: Link, uri: str) -> str:
        """For a URI in a result or a notification, which may come from another server's template."""
        owner = self._owners.get(uri) or self._template_owner(uri) or self._claim(link, uri)
        return _shown(link, uri, owner)

    def find_exact(self, shown: str) -> tuple[Link, str] | None:
        """The server and its own URI, for an alias or a URI that was shown."""
        if shown.startswith(ALIAS_SCHEME):
            prefix, _, uri = shown.removeprefix(ALIAS_SCHEME).partition("/")
            if prefix in self._by_prefix:
                return self._by_prefix[prefix], uri
        return (self._owners[shown], shown) if shown in self._owners else None

    def find(self, shown: str) -> tuple[Link, str] | None:
        """As `find_exact`, and also for a template or a URI that fits one."""
        if found := self.find_exact(shown):
            return found
        owner = self._templates.get(tuple(_EXPRESSION.split(shown))) or self._template_owner(shown)
        return (owner, shown) if owner else None

    def _claim(self, link: Link, uri: str) -> Link:
        if len(uri) > _LONGEST_REMEMBERED:
            return link
        if uri not in self._owners and len(self._owners) >= MAX_REMEMBERED:
            self._owners.popitem(last=False)
        return self._owners.setdefault(uri, link)

    def _template_owner(self, uri: str) -> Link | None:
        """Of the templates that fit, the one that spells out most."""
        fitting = [literals for literals in self._templates if _fits(uri, literals)]
        return (
            self._templates[max(fitting, key=lambda literals: sum(map(len, literals)))] if fitting else None
        )


def _shown(link: Link, uri: str, owner: Link | None) -> str:
    is_plain = owner is link and not uri.startswith(ALIAS_SCHEME)  # the server may be a hub too
    return uri if is_plain else f"{ALIAS_SCHEME}{link.prefix}/{uri}"


def _fits(uri: str, literals: tuple[str, ...]) -> bool:
    """Any text may stand for an expression, as servers differ on what one takes."""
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
