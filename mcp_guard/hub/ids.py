"""The ids that each server makes for itself, kept apart for the one client.

Each server counts from the same start. So the client sees its task ids and progress tokens as
`<server>__<id>`, and its requests (sampling, elicitation, roots) under new numbers.
"""

import itertools
from collections import OrderedDict, defaultdict
from dataclasses import dataclass

from mcp_guard.hub import names
from mcp_guard.hub.backend import Backend, Backends, objects_in
from mcp_guard.rpc.incoming import ToClient
from mcp_guard.wire import codec, protocol
from mcp_guard.wire.codec import Members
from mcp_guard.wire.message import INTERNAL_ERROR, Message, RequestId, as_id, error_response

STATUS = "notifications/tasks/status"
MAX_OPEN = 1000
"""Requests of one server that may wait for the client."""

_RELATED_KEY = "io.modelcontextprotocol/related-task"
_MAX_REMEMBERED = 10_000


class Tasks:
    """Rewrites task ids. Those that the client makes, for tasks that servers ask of it, stay as they are."""

    def __init__(self) -> None:
        self._askers: OrderedDict[str, Backend] = OrderedDict()
        """For each task that runs in the client, the server that asked for it."""

    def asker(self, task: Members) -> Backend | None:
        return self._askers.get(_id_of(task) or "")

    def to_client(self, server: Backend, message: Message, *, is_a_task: bool = False) -> Message:
        """A message with the client's task ids. `is_a_task` says that the result itself describes a task."""
        body = _body(message)
        changes: dict[str, object] = {}
        if is_a_task or message.method == STATUS:
            changes |= _prefixed(server, body)
        elif message.is_response and (created := _prefixed(server, codec.get_members(body, "task"))):
            changes["task"] = created
        if "_meta" in body:
            related = codec.get_members(message.meta, _RELATED_KEY)
            if self.asker(related) is not server and (prefixed := _prefixed(server, related)):
                changes["_meta"] = {**message.meta, _RELATED_KEY: prefixed}
        return _changed(message, changes)

    def to_server(self, server: Backend, message: Message) -> Message:
        related = codec.get_members(message.meta, _RELATED_KEY)
        prefix, own = names.split(_id_of(related))
        if prefix != server.prefix or self.asker(related) is server:
            return message
        return _changed(message, {"_meta": {**message.meta, _RELATED_KEY: {**related, "taskId": own}}})

    def answer_to_server(self, server: Backend, method: str | None, answer: Message) -> Message:
        """The client's answer to a request of this server, which must not show it another's tasks."""
        if created := _id_of(codec.get_members(answer.result, "task")):
            self._askers[created] = server
            if len(self._askers) > _MAX_REMEMBERED:
                self._askers.popitem(last=False)
        if method == "tasks/list" and "tasks" in answer.result:
            listed = objects_in(answer.result["tasks"])
            answer = _changed(answer, {"tasks": [task for task in listed if self.asker(task) is server]})
        return self.to_server(server, answer)


def _id_of(task: Members) -> str | None:
    task_id = codec.get(task, "taskId")
    return task_id if isinstance(task_id, str) else None


def _prefixed(server: Backend, task: Members) -> dict[str, object]:
    """A task under the id that the client sees. Empty if it is no task."""
    task_id = _id_of(task)
    return {} if task_id is None else {**task, "taskId": names.join(server.prefix, task_id)}


def _body(message: Message) -> Members:
    return message.result if message.is_response else message.params


def _changed(message: Message, changes: dict[str, object]) -> Message:
    if not changes:
        return message
    return message.replace(**{"result" if message.is_response else "params": {**_body(message), **changes}})


@dataclass(frozen=True, slots=True)
class _ServerRequest:
    server: Backend
    own_id: RequestId
    method: str | None


class ServerRequests:
    """Passes on the servers' requests to the client, and its answers and progress back."""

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
        if (token := protocol.progress_token(request)) is not None:
            # The token says whose it is, as that of a task outlives the request.
            request = protocol.with_progress_token(
                request, names.join(server.prefix, codec.dumps(token).decode())
            )
        self._actions.append(ToClient(protocol.with_id(self._tasks.to_client(server, request), shown_id)))

    def cancel(self, server: Backend, notification: Message) -> None:
        shown_id = self._shown_ids[server].get(protocol.cancelled_id(notification))
        if shown_id is not None:
            self._close(shown_id)
            self._actions.append(ToClient(protocol.with_cancelled_id(notification, shown_id)))

    def answer(self, answer: Message) -> bool:
        """Pass on the client's answer, and return whether a server was waiting for it."""
        ask = self._close(answer.id)
        if ask is not None:
            answer = self._tasks.answer_to_server(ask.server, ask.method, answer)
            ask.server.send(protocol.with_id(answer, ask.own_id))
        return ask is not None

    def report_progress(self, notification: Message) -> None:
        prefix, own = names.split(protocol.progress_token(notification))
        try:
            server, token = self._by_prefix.get(prefix), as_id(codec.loads(own))
        except codec.UNREADABLE:
            return
        if server is not None and token is not None:
            server.send(protocol.with_progress_token(self._tasks.to_server(server, notification), token))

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
