"""Where each method of the client goes."""

from collections.abc import Callable, Mapping
from functools import partial

from mcp_guard.hub import names
from mcp_guard.hub.catalog import Catalog
from mcp_guard.hub.exchanges import Exchange, quoted
from mcp_guard.hub.handshake import Handshake
from mcp_guard.hub.link import Link
from mcp_guard.hub.listing import KINDS, PROMPTS, TOOLS, Kind
from mcp_guard.hub.resources import Place, Resources
from mcp_guard.hub.tasks import Tasks
from mcp_guard.wire import codec
from mcp_guard.wire.message import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, Message
from mcp_guard.wire.revisions import is_stateless

_NO_COMPLETION: dict[str, object] = {"completion": {"values": []}}


class Routes:
    def __init__(
        self,
        by_prefix: Mapping[str, Link],
        handshake: Handshake,
        catalog: Catalog,
        resources: Resources,
        tasks: Tasks,
        retrieval_name: object,
    ) -> None:
        self._by_prefix = by_prefix
        self._handshake = handshake
        self._catalog = catalog
        self._resources = resources
        self._tasks = tasks
        self._retrieval_name = retrieval_name
        self._handlers: dict[str | None, Callable[[Exchange], None]] = {
            "initialize": handshake.initialize,
            "ping": lambda exchange: exchange.succeed({}),
            "logging/setLevel": handshake.set_log_level,
            **{kind.method: partial(catalog.serve, kind) for kind in KINDS},
            "tools/call": self._call_tool,
            "prompts/get": partial(self._by_name, PROMPTS),
            "completion/complete": self._complete,
            "resources/read": resources.read,
            "resources/subscribe": resources.subscribe,
            "resources/unsubscribe": resources.unsubscribe,
            "tasks/get": self._by_task,
            "tasks/result": self._by_task,
            "tasks/cancel": self._by_task,
        }

    def dispatch(self, exchange: Exchange) -> None:
        method = exchange.request.method
        if method != "initialize" and is_stateless(exchange.request):
            # Any error of the stateless era's own would stop a client from falling back.
            exchange.fail(METHOD_NOT_FOUND, "With several servers, mcp-guard needs the initialize handshake.")
        elif method not in self._handlers:
            exchange.fail(METHOD_NOT_FOUND, f"mcp-guard cannot tell which server {quoted(method)} is for.")
        elif self._handshake.has_begun or method in ("initialize", "ping"):
            self._handlers[method](exchange)
        else:
            exchange.fail(INVALID_REQUEST, "The first request must be initialize.")

    def _call_tool(self, exchange: Exchange) -> None:
        if self._retrieval_name is None or exchange.request.param("name") != self._retrieval_name:
            self._by_name(TOOLS, exchange)
            return
        # Every Guard reads the one store, but a Guard whose server is stuck may take no more input.
        link = min(self._by_prefix.values(), key=lambda link: link.owed_bytes)
        link.forward(exchange, exchange.request, exchange.answer)

    def _by_name(self, kind: Kind, exchange: Exchange) -> None:
        def found(link: Link, own: str) -> None:
            self._forward(link, exchange, exchange.request.with_params(name=own))

        self._find_name(kind, exchange, exchange.request.param("name"), found)

    def _by_task(self, exchange: Exchange) -> None:
        request = exchange.request
        prefix, own = names.split(shown := request.param("taskId"))
        if link := self._by_prefix.get(prefix):
            forward = partial(self._forward, link, exchange, request.with_params(taskId=own))
            self._handshake.when_open(link, exchange, forward)
        else:
            exchange.fail(INVALID_PARAMS, f"Unknown task: {quoted(shown)}.")

    def _complete(self, exchange: Exchange) -> None:
        ref = codec.get_members(exchange.request.params, "ref")

        def ask(key: str, link: Link, own: str) -> None:
            # Before 2025-03-26 there was no capability for it, so only the answer tells.
            def answered(answer: Message) -> None:
                if codec.get(answer.error, "code") == METHOD_NOT_FOUND:
                    exchange.succeed(_NO_COMPLETION)
                else:
                    exchange.answer(answer)

            link.forward(exchange, exchange.request.with_params(ref={**ref, key: own}), answered)

        def located(place: Place | None) -> None:
            if place is None:
                exchange.fail(INVALID_PARAMS, f"No server lists {quoted(codec.get(ref, 'uri'))}.")
            else:
                self._handshake.when_open(place[0], exchange, partial(ask, "uri", *place))

        if codec.get(ref, "type") == "ref/prompt":
            self._find_name(PROMPTS, exchange, codec.get(ref, "name"), partial(ask, "name"))
        else:
            self._resources.locate(exchange, codec.get(ref, "uri"), located)

    def _find_name(
        self, kind: Kind, exchange: Exchange, shown: object, found: Callable[[Link, str], None]
    ) -> None:
        """Only an altered name needs the server's list. Any other is the server's to judge."""
        prefix, own = names.split(shown)
        link = self._by_prefix.get(prefix)
        if link is None or not isinstance(shown, str):
            hint = f"Names have the form {names.join('<server>', '<name>')}"
            exchange.fail(INVALID_PARAMS, f"Unknown name: {quoted(shown)}. {hint}, as {kind.method} shows.")
            return

        def look_up() -> None:
            if (listed := self._catalog.own_name(kind, shown)) is not None:
                found(link, listed)
            else:
                exchange.fail(INVALID_PARAMS, f"The server {link.name!r} has not listed {quoted(shown)}.")

        def opened() -> None:
            if not names.is_altered(shown):
                found(link, own)
            elif self._catalog.own_name(kind, shown) is not None:
                look_up()
            else:
                self._catalog.learn_names(kind, link, exchange, look_up)

        self._handshake.when_open(link, exchange, opened)

    def _forward(self, link: Link, exchange: Exchange, request: Message) -> None:
        def answered(answer: Message) -> None:
            answer = self._tasks.to_client(
                link, answer, is_a_task=request.method in ("tasks/get", "tasks/cancel")
            )
            exchange.answer(self._resources.show_links(link, answer))

        link.forward(exchange, self._tasks.to_server(link, request), answered)
