"""Requests from the servers to the client: sampling, elicitation, roots.

Each server counts its ids and progress tokens from the same start, so the client is given new ones.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from mcp_guard.hub import names
from mcp_guard.hub.backend import Backend, Backends
from mcp_guard.hub.tasks import Tasks
from mcp_guard.rpc.incoming import ToClient
from mcp_guard.wire import codec, ids
from mcp_guard.wire.message import INTERNAL_ERROR, Message, RequestId, as_id, error_response

MAX_OPEN = 1000
"""For each server."""


@dataclass(frozen=True, slots=True)
class _ServerRequest:
    server: Backend
    own_id: RequestId
    method: str | None


class ServerRequests:
    def __init__(self, servers: Backends, tasks: Tasks) -> None:
        self._by_prefix, self._tasks, self._actions = servers.by_prefix, tasks, servers.actions
        self._ids = itertools.count(1)
        self._open: dict[RequestId | None, _ServerRequest] = {}
        self._shown_ids: defaultdict[Backend, dict[RequestId | None, int]] = defaultdict(dict)
        self._refusal: str | None = None

    def forward(self, server: Backend, request: Message) -> None:
        assert request.id is not None
        shown_ids = self._shown_ids[server]
        if self._refusal or len(shown_ids) >= MAX_OPEN:
            refusal = self._refusal or f"{MAX_OPEN} requests already wait for the client."
            server.send(error_response(request.id, INTERNAL_ERROR, refusal))
            return
        self._close(shown_ids.get(request.id))  # a server that was started again counts anew
        shown_id = shown_ids[request.id] = next(self._ids)
        self._open[shown_id] = _ServerRequest(server, request.id, request.method)
        if (token := ids.progress_token(request)) is not None:
            # The token says whose it is, as that of a task outlives the request.
            request = ids.with_progress_token(request, names.join(server.prefix, codec.dumps(token).decode()))
        self._actions.append(ToClient(ids.with_id(self._tasks.to_client(server, request), shown_id)))

    def cancel(self, server: Backend, notification: Message) -> None:
        shown_id = self._shown_ids[server].get(ids.cancelled_id(notification))
        if shown_id is not None:
            self._close(shown_id)
            self._actions.append(ToClient(ids.with_cancelled_id(notification, shown_id)))

    def answer(self, answer: Message) -> bool:
        """Pass on the client's answer, and return whether a server was waiting for it."""
        ask = self._close(answer.id)
        if ask is not None:
            answer = self._tasks.answer_to_server(ask.server, ask.method, answer)
            ask.server.send(ids.with_id(answer, ask.own_id))
        return ask is not None

    def report_progress(self, notification: Message) -> None:
        prefix, own = names.split(ids.progress_token(notification))
        try:
            server, token = self._by_prefix.get(prefix), as_id(codec.loads(own))
        except codec.UNREADABLE:
            return
        if server is not None and token is not None:
            server.send(ids.with_progress_token(self._tasks.to_server(server, notification), token))

    def refuse_all(self, reason: str) -> None:
        """Refuse those that are open, and all that follow."""
        self._refusal = reason
        for shown_id in list(self._open):
            self.answer(error_response(shown_id, INTERNAL_ERROR, reason))

    def _close(self, shown_id: RequestId | None) -> _ServerRequest | None:
        ask = self._open.pop(shown_id, None)
        if ask is not None:
            del self._shown_ids[ask.server][ask.own_id]
        return ask
