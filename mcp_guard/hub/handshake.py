"""One handshake with the client, and one with each server, all at once.

The client is answered without the servers that are dead or slow. A slow one joins when it answers,
and a dead one is tried again on later requests.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mcp_guard import __version__
from mcp_guard.hub import names
from mcp_guard.hub.exchanges import Exchange, quoted
from mcp_guard.hub.link import Link, reason_of
from mcp_guard.hub.waits import Backoff, Wait, Waits
from mcp_guard.wire import codec
from mcp_guard.wire.message import INTERNAL_ERROR, INVALID_PARAMS, Message
from mcp_guard.wire.revisions import HANDSHAKE_REVISIONS

_log = logging.getLogger("mcp_guard")

_LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

# All that the hub can route: when a server offers the key, the hub offers the path.
_ROUTED: dict[str, tuple[tuple[str, ...], object]] = {
    "prompts": (("prompts", "listChanged"), True),
    "resources": (("resources", "listChanged"), True),
    "resources.subscribe": (("resources", "subscribe"), True),
    "completions": (("completions",), {}),
    "logging": (("logging",), {}),
    "tasks.list": (("tasks", "list"), {}),
    "tasks.cancel": (("tasks", "cancel"), {}),
    "tasks.requests.tools.call": (("tasks", "requests", "tools", "call"), {}),
}


class Handshake:
    def __init__(self, links: Sequence[Link], waits: Waits, on_join: Callable[[Link], None]) -> None:
        self._links = links
        self._waits = waits
        self._on_join = on_join
        self._backoffs = {link: Backoff(waits.clock) for link in links}
        self._left_out: set[Link] = set()
        self._params: dict[str, object] | None = None
        self._first_round: Wait[Link] | None = None
        self._initialized: Message | None = None
        self._log_level: str | None = None
        self.is_over = False
        """Whether the client has its answer."""

    @property
    def has_begun(self) -> bool:
        return self._params is not None

    def initialize(self, exchange: Exchange) -> None:
        asked = exchange.request.param("protocolVersion")
        revision = asked if asked in HANDSHAKE_REVISIONS else HANDSHAKE_REVISIONS[-1]
        if self.has_begun:
            exchange.succeed(greeting(self._links, revision))
            return
        self._params = {**exchange.request.params, "protocolVersion": revision}
        self._first_round = Wait(self._waits, self._links, partial(self._answer, exchange, revision))
        for link in self._links:
            self._greet(link)
        self._first_round.start()

    def initialized(self, notification: Message) -> None:
        if self._initialized is None:
            self._initialized = notification
            for link in self._links:
                if link.is_open:
                    link.send(notification)

    def set_log_level(self, exchange: Exchange) -> None:
        """Answered at once, so that it waits for no server. Late ones get the level as they join."""
        level = exchange.request.param("level")
        if level not in _LOG_LEVELS:
            exchange.fail(INVALID_PARAMS, f"The level {quoted(level)} is none of {', '.join(_LOG_LEVELS)}.")
            return
        self._log_level = level
        for link in self._links:
            self._send_log_level(link)
        exchange.succeed({})

    def when_open(self, link: Link, exchange: Exchange, step: Callable[[], None]) -> None:
        """Take a step for a request that only this server can answer, however long it takes to start."""

        def settled() -> None:
            if link.is_open:
                step()
            else:
                exchange.fail(INTERNAL_ERROR, f"The server {link.name!r} is not available: {link.failure}")

        if link.is_open:
            step()
            return
        link.hold_request(exchange, settled)
        if link.failure is not None:
            self._greet(link)

    def retry(self) -> None:
        for link in self._links:
            if link.failure is not None and self._backoffs[link].is_over:
                self._greet(link)

    def _greet(self, link: Link) -> None:
        link.failure = None
        link.ask("initialize", self._params, partial(self._greeted, link))

    def _greeted(self, link: Link, answer: Message) -> None:
        if answer.is_error:
            link.failure, link.is_tardy = reason_of(answer), True
            if link not in self._left_out:
                self._left_out.add(link)
                _log.warning("the server %r is left out until it starts: %r", link.name, link.failure)
            self._backoffs[link].begin()
            link.release()
        else:
            link.greeting = answer.result
            if self.is_over:
                self._join(link)
        if self._first_round is not None:
            self._first_round.report(link, answered=not answer.is_error)

    def _answer(self, exchange: Exchange, revision: str) -> None:
        self.is_over, self._first_round = True, None
        exchange.attempt(lambda: exchange.succeed(greeting(self._links, revision)))
        for link in self._links:
            if link.greeting is not None:
                self._join(link)
            elif link.failure is None:
                _log.warning("the server %r is slow to start, and will join when it answers", link.name)

    def _join(self, link: Link) -> None:
        link.is_open, link.is_tardy = True, False
        if self._initialized is not None:
            link.send(self._initialized)
        self._send_log_level(link)
        link.release()
        self._on_join(link)

    def _send_log_level(self, link: Link) -> None:
        if self._log_level is not None and link.is_open and link.offers("logging"):
            link.ask("logging/setLevel", {"level": self._log_level}, lambda _: None)


def greeting(links: Sequence[Link], revision: str) -> dict[str, object]:
    result: dict[str, object] = {
        "protocolVersion": revision,
        "capabilities": _capabilities(links),
        "serverInfo": {"name": "mcp-guard", "version": __version__},
    }
    sections = [
        f"## {link.name}\nIts tools and prompts are named {names.join(link.prefix, '<name>')}.\n\n{text}"
        for link in links
        if isinstance(text := codec.get(link.greeting or {}, "instructions"), str) and text
    ]
    return {**result, "instructions": "\n\n".join(sections)} if sections else result


def _capabilities(links: Sequence[Link]) -> dict[str, Any]:
    """They cannot grow later, so a server that has not answered yet counts as offering everything."""
    merged: dict[str, Any] = {"tools": {"listChanged": True}}
    for capability, ((*parents, last), value) in _ROUTED.items():
        if any(link.greeting is None or link.offers(capability) for link in links):
            holder = merged
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[last] = value
    return merged
