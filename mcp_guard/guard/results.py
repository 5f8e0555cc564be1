"""Tool output on its way down: sent at once if it surely fits, and else through a Cap action.

A task's result comes later, under another method, so each task is tied to the call that began it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from mcp_guard.clipping.call import Call
from mcp_guard.clipping.outputs import Capped, surely_fits, task_id
from mcp_guard.guard.actions import Cap, ToClient
from mcp_guard.guard.connection import Connection
from mcp_guard.guard.requests import Request, Stage
from mcp_guard.wire import codec
from mcp_guard.wire.message import Message

REMEMBERED_TASKS = 1024


@dataclass(slots=True)
class _Task:
    call: Call
    clip_id: str
    unreported: Request | None = None
    """The call, kept for its record until the result is known."""


class ResultGate:
    def __init__(self, connection: Connection, unknown: Call, new_id: Callable[[], str]) -> None:
        """`unknown` stands for the call behind output that cannot be traced to one."""
        self._ledger, self._out = connection.ledger, connection.out
        self._unknown = unknown
        self._new_id = new_id
        self._tasks: dict[str, _Task] = {}

    def admit(self, message: Message, method: str, request: Request | None) -> None:
        task = self._task_of(message, request)
        call = task.call if task else (request and request.call) or self._unknown
        if request is not None and request.is_tool_call and (created := task_id(message)) is not None:
            self._remember(created, call).unreported = request if self._ledger.recording else None
        if surely_fits(message, call) and not self._ledger.recording:
            self._send(message, request)
            return
        if request is not None:
            request.stage = Stage.FINISHING
        self._out.append(Cap(message, method, call, request, task.clip_id if task else None))

    def capped(self, cap: Cap, capped: Capped) -> None:
        request, message = cap.request, capped.message
        if capped.clipped:
            self._ledger.log(cap.call, f"clipped: {capped.result_bytes} -> {capped.sent_bytes} bytes")
        if request is None or self._ledger.is_open(request):
            self._report(cap, capped)
            self._send(message, request)

    def _send(self, message: Message, request: Request | None) -> None:
        if request is None:
            self._out.append(ToClient(message))
        else:
            self._ledger.answer(request, message)

    def _report(self, cap: Cap, capped: Capped) -> None:
        call, message = cap.request, capped.message
        if (task := self._task_of(message, call)) is not None:
            if not capped.result_bytes:  # still at work
                return
            call, task.unreported = task.unreported, None
        elif task_id(message) is not None:
            return
        if call is not None:
            failed = message.is_error or codec.get(message.result, "isError") is True
            self._ledger.report(call, "error" if failed else "ok", capped)

    def _task_of(self, message: Message, request: Request | None) -> _Task | None:
        if request is not None and request.is_tool_call:
            return None
        known_id = task_id(message if request is None else request.message)
        if known_id is None:
            return None
        return self._tasks.get(known_id) or self._remember(known_id, self._unknown)

    def _remember(self, known_id: str, call: Call) -> _Task:
        if len(self._tasks) >= REMEMBERED_TASKS:
            del self._tasks[next(iter(self._tasks))]
        task = self._tasks[known_id] = _Task(call, self._new_id())
        return task
