"""Requests from the servers to the client: sampling, elicitation, roots.

Each server counts its ids and progress tokens from the same start, so the client is given new ones.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from mcp_guard.guard.actions import ToClient
from mcp_guard.hub import names
from mcp_guard.hub.actions import Action
from mcp_guard.hub.link import Link
from mcp_guard.hub.tasks import Tasks
from mcp_guard.wire import codec, ids
from mcp_guard.wire.message import INTERNAL_ERROR, Message, RequestId, as_id, error_response

MAX_OPEN = 1000
"""For each server."""


@dataclass(frozen=True, slots=True)
class _Ask:
    link: Link
    own_id: RequestId
    method: str | None


class ServerRequests:
    def __init__(self, by_prefix: Mapping[str, Link], tasks: Tasks, actions: list[Action]) -> None:
        self._by_prefix = by_prefix
        self._tasks = tasks
        self._actions = actions
        self._ids = itertools.count(1)
        self._open: dict[RequestId | None, _Ask] = {}
        self._shown_ids: defaultdict[Link, dict[RequestId | None, int]] = defaultdict(dict)
        self._refusal: str | None = None

    def forward(self, link: Link, request: Message) -> None:
        assert request.id is not None
        shown_ids = self._shown_ids[link]
        if self._refusal or len(shown_ids) >= MAX_OPEN:
            refusal = self._refusal or f"{MAX_OPEN} requests already wait for the client."
            link.send(error_response(request.id, INTERNAL_ERROR, refusal))
            return
        self._close(shown_ids.get(request.id))  # a server that was started again counts anew
        shown_id = shown_ids[request.id] = next(self._ids)
        self._open[shown_id] = _Ask(link, request.id, request.method)
        if (token := ids.progress_token(request)) is not None:
            # The token says whose it is, as that of a task outlives the request.
            request = ids.with_progress_token(request, names.join(link.prefix, codec.dumps(token).decode()))
        self._actions.append(ToClient(ids.with_id(self._tasks.to_client(link, request), shown_id)))

    def cancel(self, link: Link, notification: Message) -> None:
        shown_id = self._shown_ids[link].get(ids.cancelled_id(notification))
        if shown_id is not None:
            self._close(shown_id)
            self._actions.append(ToClient(ids.with_cancelled_id(notification, shown_id)))

    def answer(self, answer: Message) -> bool:
        """Whether a server was waiting for it."""
        ask = self._close(answer.id)
        if ask is not None:
            answer = self._tasks.answer_to_server(ask.link, ask.method, answer)
            ask.link.send(ids.with_id(answer, ask.own_id))
        return ask is not None

    def report_progress(self, notification: Message) -> None:
        prefix, own = names.split(ids.progress_token(notification))
        try:
            link, token = self._by_prefix.get(prefix), as_id(codec.loads(own))
        except codec.UNREADABLE:
            return
        if link is not None and token is not None:
            link.send(ids.with_progress_token(self._tasks.to_server(link, notification), token))

    def refuse_all(self, reason: str) -> None:
        """Those that are open, and all that follow."""
        self._refusal = reason
        for shown_id in list(self._open):
            self.answer(error_response(shown_id, INTERNAL_ERROR, reason))

    def _close(self, shown_id: RequestId | None) -> _Ask | None:
        ask = self._open.pop(shown_id, None)
        if ask is not None:
            del self._shown_ids[ask.link][ask.own_id]
        return ask
