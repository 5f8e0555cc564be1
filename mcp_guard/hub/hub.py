"""Takes each message, from either side, and decides whose it is."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mcp_guard.guard.actions import ToClient
from mcp_guard.guard.own_faults import describe
from mcp_guard.hub import names, tasks
from mcp_guard.hub.actions import Action
from mcp_guard.hub.catalog import Catalog
from mcp_guard.hub.exchanges import BatchReply, Exchanges
from mcp_guard.hub.handshake import Handshake
from mcp_guard.hub.link import Link
from mcp_guard.hub.resources import UPDATED, Resources
from mcp_guard.hub.routes import Routes
from mcp_guard.hub.server_requests import ServerRequests
from mcp_guard.hub.uris import Uris
from mcp_guard.hub.waits import Clock, Waits
from mcp_guard.wire import ids
from mcp_guard.wire.message import (
    INTERNAL_ERROR,
    Batch,
    Failure,
    Message,
    Received,
    elements,
    error_response,
)

_log = logging.getLogger("mcp_guard")

_RETRY_SECONDS = 0.25
"""How often a request makes the hub look for what is due another try."""


class Hub:
    def __init__(
        self, servers: Collection[str], retrieval_tool: dict[str, object] | None, clock: Clock
    ) -> None:
        """`retrieval_tool` is its entry for tools/list."""
        self._clock = clock
        self._next_retry = 0.0
        self._actions: list[Action] = []
        prefixes = names.prefixes(servers)
        links = [Link(name, prefixes[name], self._actions) for name in servers]
        self._links = {link.name: link for link in links}
        by_prefix = {link.prefix: link for link in links}
        uris = Uris(by_prefix)
        self._waits = Waits(clock)
        self._tasks = tasks.Tasks()
        self._exchanges = Exchanges(self._actions)
        self._asks = ServerRequests(by_prefix, self._tasks, self._actions)
        self._catalog = Catalog(links, uris, retrieval_tool, self._waits, self._actions)
        self._handshake = Handshake(links, self._waits, self._catalog.welcome)
        self._resources = Resources(links, uris, self._catalog, self._handshake, self._waits)
        retrieval_name = retrieval_tool["name"] if retrieval_tool else None
        self._routes = Routes(
            by_prefix, self._handshake, self._catalog, self._resources, self._tasks, retrieval_name
        )

    @property
    def deadline(self) -> float | None:
        """When `time_passed` is next due, by the clock."""
        return self._waits.deadline

    @property
    def owes_answers(self) -> bool:
        return bool(self._exchanges.open)

    def is_idle(self, server: str) -> bool:
        return self._links[server].is_idle

    def set_stalled(self, server: str, stalled: bool) -> None:
        """While a server takes no input, requests for it are refused and not queued."""
        self._links[server].set_stalled(stalled)

    def from_client(self, received: Received) -> list[Action]:
        batch = BatchReply(len(received.elements)) if isinstance(received, Batch) else None
        for element in elements(received):
            if isinstance(element, Failure):
                self._exchanges.settle(self._client_failed(element), batch)
            elif element.is_request:
                self._client_requested(element, batch)
            else:
                with _contained():
                    if element.is_response:
                        self._asks.answer(element)
                    else:
                        self._client_notified(element)
                self._exchanges.settle(None, batch)
        return self._take_actions()

    def from_server(self, server: str, received: Received) -> list[Action]:
        link = self._links[server]
        for element in elements(received):
            if isinstance(element, Failure):  # its Guard has dealt with it
                continue
            with _contained():
                if element.is_response:
                    link.take_answer(element)
                elif element.is_request:
                    self._asks.forward(link, element)
                else:
                    self._server_notified(link, element)
        return self._take_actions()

    def time_passed(self) -> list[Action]:
        self._waits.expire()
        return self._take_actions()

    def client_closed(self) -> list[Action]:
        """The client will send no more, though it may still read."""
        self._asks.refuse_all("The client has closed the connection.")
        return self._take_actions()

    def give_up(self) -> list[Action]:
        """Answer all that still waits."""
        for exchange in list(self._exchanges.open.values()):
            exchange.fail(
                INTERNAL_ERROR, "The connection closed before the server answered. It may have run."
            )
        return self._take_actions()

    def _client_requested(self, request: Message, batch: BatchReply | None) -> None:
        if exchange := self._exchanges.begin(request, batch):
            exchange.attempt(lambda: self._routes.dispatch(exchange))
        if self._handshake.is_over and (now := self._clock()) >= self._next_retry:
            self._next_retry = now + _RETRY_SECONDS
            self._handshake.retry()
            self._catalog.retry()

    def _client_failed(self, failure: Failure) -> Message | None:
        text = f"The client's message was dropped: {failure.reason}."
        if not failure.is_request and self._asks.answer(error_response(failure.id, INTERNAL_ERROR, text)):
            return None
        return error_response(None if failure.id in self._exchanges.open else failure.id, failure.code, text)

    def _client_notified(self, notification: Message) -> None:
        match notification.method:
            case "notifications/initialized":
                self._handshake.initialized(notification)
            case ids.CANCELLED:
                if exchange := self._exchanges.open.get(ids.cancelled_id(notification)):
                    exchange.cancel(notification)
            case ids.PROGRESS:
                self._asks.report_progress(notification)
            case tasks.STATUS:
                if asker := self._tasks.asker(notification.params):
                    asker.send(notification)
            case _:  # such as roots/list_changed, which a server that is yet to join does not need
                for link in self._links.values():
                    if link.is_open:
                        link.send(notification)

    def _server_notified(self, link: Link, notification: Message) -> None:
        method = notification.method or ""
        if method == ids.CANCELLED:
            self._asks.cancel(link, notification)
            return
        if method.endswith("/list_changed"):
            if not link.is_open:  # nothing of it has been listed
                return
            self._catalog.invalidate(link, method)
        elif method == UPDATED:
            notification = self._resources.show_update(link, notification)
        self._actions.append(ToClient(self._tasks.to_client(link, notification)))

    def _take_actions(self) -> list[Action]:
        actions = self._actions.copy()
        self._actions.clear()
        return actions


@contextmanager
def _contained() -> Iterator[None]:
    """One message that cannot be handled must not end every server's connection."""
    try:
        yield
    except Exception as error:
        _log.error("a message was dropped: %s", describe(error))
