"""Requests that we send, each with the step that takes its answer, and lists that take several requests."""

import itertools
import os
from collections.abc import Callable, Mapping

from mcp_guard.wire import codec
from mcp_guard.wire.message import Batch, Failure, Message, Received, RequestId, error_response, request

MAX_PAGES = 1000
MAX_LIST_BYTES = 32 << 20

OnAnswer = Callable[[Message], None]


class Requester:
    """Sends requests to one peer, and hands each answer to the step that waits for it."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self.waiting: dict[RequestId | None, OnAnswer] = {}
        """By the id that the peer saw. The answer to a request that is taken out of here is ignored."""
        self._send = send
        prefix = f"mcp-guard-{os.urandom(6).hex()}"  # the client may be a guard too, with ids like ours
        self._ids = (f"{prefix}-{number}" for number in itertools.count(1))

    def ask(self, method: str, params: object, on_answer: OnAnswer) -> RequestId | None:
        """Send a request of our own, and return its id."""
        return self.forward(request(next(self._ids), method, params), on_answer)

    def forward(self, message: Message, on_answer: OnAnswer) -> RequestId | None:
        """Send a request, and return its id. That is the one it came with, unless another has it."""
        while message.id in self.waiting:
            message = message.replace(id=next(self._ids))
        self.waiting[message.id] = on_answer
        self._send(message)
        return message.id

    def take(self, received: Received) -> bool:
        """Hand over an answer that is waited for, and return whether it was one.

        An answer that was lost is handed over as an error that gives the reason.
        """
        if isinstance(received, Batch) or received.is_request or received.id not in self.waiting:
            return False
        if isinstance(received, Failure):
            received = error_response(received.id, received.code, received.reason)
        self.waiting.pop(received.id)(received)
        return True


class Pager:
    """Reads one list through all its pages, by following `nextCursor`.

    Any string is a cursor, `""` too. But some servers write `""` for "no more", and then refuse it or
    start again from the top. That ends the list well, so `on_page` may see an entry twice.
    """

    def __init__(
        self,
        ask: Callable[[str, object, OnAnswer], RequestId | None],
        method: str,
        on_page: OnAnswer,
        on_end: Callable[[], None],
    ) -> None:
        """`ask` is as `Requester.ask`. `on_end` is called once, after the last page or an error."""
        self.request_id: RequestId | None = None
        """Of the page that was last asked for. To stop the pager, stop waiting for this."""
        self.error: Message | None = None
        """The error that ended the list, if one did."""
        self.problem: str | None = None
        """Why the list was not read to its end, as words that can follow the method's name."""
        self._ask, self._method, self._on_page, self._on_end = ask, method, on_page, on_end
        self._params: Mapping[str, object] = {}
        self._cursors: set[str] = set()
        self._cursor: str | None = None
        self._size = 0

    def start(self, params: Mapping[str, object] | None = None) -> None:
        """Ask for the first page. `params` go with every page."""
        self._params = params or {}
        self.request_id = self._ask(self._method, self._params, self._take)

    def _take(self, page: Message) -> None:
        followed_empty = self._cursor == ""
        cursor = codec.get(page.result, "nextCursor")
        self._size += len(page.raw)
        if page.is_error:
            if not followed_empty:
                self.error, self.problem = page, "failed"
            self._on_end()
            return
        self._on_page(page)
        if not isinstance(cursor, str) or (followed_empty and cursor in self._cursors):
            self._on_end()
        elif cursor in self._cursors:
            self.problem = "never ends: it gives the same cursor again"
            self._on_end()
        elif len(self._cursors) + 1 >= MAX_PAGES or self._size > MAX_LIST_BYTES:
            self.problem = f"is longer than {MAX_PAGES} pages or {MAX_LIST_BYTES >> 20} MiB"
            self._on_end()
        else:
            self._cursor = cursor
            self._cursors.add(cursor)
            self.request_id = self._ask(self._method, {**self._params, "cursor": cursor}, self._take)
