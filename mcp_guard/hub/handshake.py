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
from mcp_guard.hub.backend import Backend, Backends, reason_of
from mcp_guard.hub.requests import RoutedRequest, Wait, quoted
from mcp_guard.wire import codec
from mcp_guard.wire.message import INTERNAL_ERROR, INVALID_PARAMS, Message
from mcp_guard.wire.protocol import HANDSHAKE_REVISIONS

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
    def __init__(self, servers: Backends, on_join: Callable[[Backend], None]) -> None:
        self._servers, self._on_join = servers, on_join
        self._left_out: set[Backend] = set()
        self._params: dict[str, object] = {}
        self._first_round: Wait[Backend] | None = None
        self._initialized: Message | None = None
        self._log_level: str | None = None
        self.has_begun = self.is_over = False
        """Whether the client has sent `initialize`, and whether it has its answer."""

    def initialize(self, request: RoutedRequest) -> None:
        """Initialize every server, and answer once they have, or have taken too long."""
        asked = request.message.param("protocolVersion")
        revision = asked if asked in HANDSHAKE_REVISIONS else HANDSHAKE_REVISIONS[-1]
        if self.has_begun:
            request.succeed(_initialize_result(self._servers, revision))
            return
        self.has_begun, self._params = True, {**request.message.params, "protocolVersion": revision}
        self._first_round = Wait(
            self._servers.deadlines, self._servers, partial(self._answer_client, request, revision)
        )
        for server in self._servers:
            self._send_initialize(server)
        self._first_round.start()

    def initialized(self, notification: Message) -> None:
        if self._initialized is None:
            self._initialized = notification
            for server in self._servers:
                if server.is_open:
                    server.send(notification)

    def set_log_level(self, request: RoutedRequest) -> None:
        """Pass the level to each server, and wait for none. Late ones get it as they join."""
        level = request.message.param("level")
        if level not in _LOG_LEVELS:
            request.fail(INVALID_PARAMS, f"The level {quoted(level)} is none of {', '.join(_LOG_LEVELS)}.")
            return
        self._log_level = level
        for server in self._servers:
            self._send_log_level(server)
        request.succeed({})

    def when_open(self, server: Backend, request: RoutedRequest, step: Callable[[], None]) -> None:
        """Take a step for a request that only this server can answer, however long it takes to start."""

        def settled() -> None:
            if server.is_open:
                step()
            else:
                request.fail(INTERNAL_ERROR, f"The server {server.name!r} is not available: {server.failure}")

        if server.is_open:
            step()
            return
        server.hold_request(request, settled)
        if server.failure is not None:
            self._send_initialize(server)

    def retry(self) -> None:
        """Initialize again each server that failed and whose pause is over."""
        for server in self._servers:
            if server.failure is not None and not server.backoff.remaining:
                self._send_initialize(server)

    def _send_initialize(self, server: Backend) -> None:
        server.failure = None
        server.requester.ask("initialize", self._params, partial(self._take_answer, server))

    def _take_answer(self, server: Backend, answer: Message) -> None:
        if answer.is_error:
            server.failure, server.is_slow_to_start = reason_of(answer), True
            if server not in self._left_out:
                self._left_out.add(server)
                text = "the server %r is left out until it starts: %r"
                _log.warning(text, server.name, server.failure, extra={"left_out_because": server.failure})
            server.backoff.fail()
            server.release()
        else:
            server.initialize_result = answer.result
            server.backoff.reset()
            if self.is_over:
                self._join(server)
        if self._first_round is not None:
            self._first_round.report(server, answered=not answer.is_error)

    def _answer_client(self, request: RoutedRequest, revision: str) -> None:
        self.is_over, self._first_round = True, None
        request.attempt(lambda: request.succeed(_initialize_result(self._servers, revision)))
        for server in self._servers:
            if server.initialize_result is not None:
                self._join(server)
            elif server.failure is None:
                _log.warning("the server %r is slow to start, and will join when it answers", server.name)

    def _join(self, server: Backend) -> None:
        server.is_open, server.is_slow_to_start = True, False
        if self._initialized is not None:
            server.send(self._initialized)
        self._send_log_level(server)
        server.release()
        self._on_join(server)

    def _send_log_level(self, server: Backend) -> None:
        if self._log_level is not None and server.is_open and server.offers("logging"):
            server.requester.ask("logging/setLevel", {"level": self._log_level}, lambda _: None)


def _initialize_result(servers: Sequence[Backend], revision: str) -> dict[str, object]:
    """The result of the client's `initialize`."""
    result: dict[str, object] = {
        "protocolVersion": revision,
        "capabilities": _capabilities(servers),
        "serverInfo": {"name": "mcp-guard", "version": __version__},
    }
    sections = [
        f"## {server.name}\nIts tools and prompts are named {names.join(server.prefix, '<name>')}.\n\n{text}"
        for server in servers
        if isinstance(text := codec.get(server.initialize_result or {}, "instructions"), str) and text
    ]
    return {**result, "instructions": "\n\n".join(sections)} if sections else result


def _capabilities(servers: Sequence[Backend]) -> dict[str, Any]:
    """Merge the capabilities. They cannot grow later, so one that has not answered counts as having all."""
    merged: dict[str, Any] = {"tools": {"listChanged": True}}
    for capability, ((*parents, last), value) in _ROUTED.items():
        if any(server.initialize_result is None or server.offers(capability) for server in servers):
            holder = merged
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[last] = value
    return merged
