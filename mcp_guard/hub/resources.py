"""The methods that take a URI, and the URIs in what comes back."""

from collections.abc import Callable, Sequence
from functools import partial

from mcp_guard.hub.catalog import Catalog
from mcp_guard.hub.exchanges import Exchange, quoted
from mcp_guard.hub.handshake import Handshake
from mcp_guard.hub.link import Link
from mcp_guard.hub.listing import objects_in
from mcp_guard.hub.uris import Uris
from mcp_guard.hub.waits import Wait, Waits
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members
from mcp_guard.wire.message import INVALID_PARAMS, Message, RequestId

RESOURCE_NOT_FOUND = -32002
UPDATED = "notifications/resources/updated"

Place = tuple[Link, str]
"""A server, and its own URI."""


class Resources:
    def __init__(
        self, links: Sequence[Link], uris: Uris, catalog: Catalog, handshake: Handshake, waits: Waits
    ) -> None:
        self._links = links
        self._uris = uris
        self._catalog = catalog
        self._handshake = handshake
        self._waits = waits
        self._subscribed: dict[Place, str] = {}
        """The URI by which the client subscribed."""

    def read(self, exchange: Exchange) -> None:
        self._route(exchange, "resources")

    def subscribe(self, exchange: Exchange) -> None:
        self._route(exchange, "resources.subscribe")

    def unsubscribe(self, exchange: Exchange) -> None:
        shown = exchange.request.param("uri")
        places = []
        if isinstance(shown, str):
            for place in (self._uris.find_exact(shown), *((link, shown) for link in self._links)):
                if place and self._subscribed.get(place) == shown:
                    del self._subscribed[place]
                    places.append(place)
        if places:
            self._ask(exchange, shown, places)
        else:
            self._route(exchange, "resources.subscribe")

    def locate(self, exchange: Exchange, shown: object, then: Callable[[Place | None], None]) -> None:
        """Find whose a URI or template is. The lists are read first if it takes them to tell."""
        if not isinstance(shown, str):
            exchange.fail(INVALID_PARAMS, "The request needs a uri, as a string.")
        elif place := self._uris.find_exact(shown):
            then(place)
        else:
            self._catalog.learn_uris(exchange, lambda: then(self._uris.find(shown)))

    def show_update(self, link: Link, notification: Message) -> Message:
        own = notification.param("uri")
        if not isinstance(own, str):
            return notification
        shown = self._subscribed.get((link, own)) or self._uris.show_mentioned(link, own)
        return notification if shown == own else notification.with_params(uri=shown)

    def show_links(self, link: Link, answer: Message) -> Message:
        """Remember the links in a tool result or a prompt, and alias those that would lead elsewhere."""
        if b"resource_link" not in answer.raw or not link.offers("resources"):
            return answer
        blocks, messages = objects_in(answer.result.get("content")), objects_in(answer.result.get("messages"))
        if any([self._show_link(link, block) for block in blocks]):  # noqa: C419 - every block must be seen
            return answer.replace(result={**answer.result, "content": blocks})
        is_changed = False
        for message in messages:
            if self._show_link(link, block := codec.get_members(message, "content")):
                message["content"], is_changed = codec.raw(block), True
        return answer.replace(result={**answer.result, "messages": messages}) if is_changed else answer

    def _show_link(self, link: Link, block: Members) -> bool:
        """Whether it had to change the block."""
        own = codec.get(block, "uri") if codec.get(block, "type") == "resource_link" else None
        if not isinstance(own, str):
            return False
        shown = self._uris.show_mentioned(link, own)
        if shown == own or own.startswith(("https:", "http:")):  # a client fetches these itself
            return False
        block["uri"] = codec.raw(shown)
        return True

    def _route(self, exchange: Exchange, capability: str) -> None:
        shown = exchange.request.param("uri")

        def located(place: Place | None) -> None:
            if place is not None:
                self._handshake.when_open(place[0], exchange, lambda: self._ask(exchange, shown, [place]))
            else:  # servers may serve what they do not list, as the pages of MCP Apps are
                able = [link for link in self._links if link.is_open and link.offers(capability)]
                self._ask(exchange, shown, [(link, shown) for link in able])

        self.locate(exchange, shown, located)

    def _ask(self, exchange: Exchange, shown: str, places: list[Place]) -> None:
        """A lone server's answer counts, whatever it is. Of several, the first success does."""
        request = exchange.request
        sent_ids: dict[Link, RequestId | None] = {}
        subscribing = request.method == "resources/subscribe"
        renewed = [place for place in places if place in self._subscribed]

        def answered(place: Place, answer: Message) -> None:
            if subscribing and answer.is_error and place not in renewed:
                self._subscribed.pop(place, None)
            if len(places) == 1 or not answer.is_error:
                exchange.answer(_renamed(answer, place[1], shown))
                wait.end()
            wait.report(place, answered=False)

        def ended() -> None:
            silent = "".join(sorted(f" The server {link.name!r} did not answer." for link, _ in wait.missing))
            exchange.fail(RESOURCE_NOT_FOUND, f"No server has the resource {quoted(shown)}.{silent}")
            if request.method == "resources/read":  # a subscription must still reach the slower ones
                for link, sent_id in sent_ids.items():
                    link.cancel(sent_id)

        wait: Wait[Place] = Wait(self._waits, places, ended)
        for link, own in places:
            if subscribing:
                self._subscribed[link, own] = shown
            renamed = request if own == shown else request.with_params(uri=own)
            sent_ids[link] = link.forward(exchange, renamed, partial(answered, (link, own)))
        if len(places) != 1:
            wait.start()


def _renamed(answer: Message, own: str, shown: str) -> Message:
    """Clients look for the URI that they asked for among the contents."""
    if own == shown or "contents" not in answer.result:
        return answer
    contents = [
        {**content, "uri": shown} if codec.get(content, "uri") == own else content
        for content in objects_in(answer.result["contents"])
    ]
    return answer.replace(result={**answer.result, "contents": contents})
