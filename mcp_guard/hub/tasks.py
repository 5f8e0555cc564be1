"""Task ids, which each server makes for itself. The client sees them as `<server>__<id>`.

The client makes ids too, for the tasks that servers ask of it. Those stay as they are.
"""

from collections import OrderedDict

from mcp_guard.hub import names
from mcp_guard.hub.backend import Backend, objects_in
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members
from mcp_guard.wire.message import Message

STATUS = "notifications/tasks/status"

_RELATED_KEY = "io.modelcontextprotocol/related-task"
_MAX_REMEMBERED = 10_000


class Tasks:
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
