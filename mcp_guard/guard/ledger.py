"""The client's open requests. Every answer goes through here, so each gets exactly one."""

from collections.abc import Callable

from mcp_guard.clipping.call import Call
from mcp_guard.clipping.outputs import Capped
from mcp_guard.guard.actions import Action, Log, Report, ToClient
from mcp_guard.guard.record import CallRecord, Outcome
from mcp_guard.guard.requests import BatchAnswer, Request
from mcp_guard.wire.message import INTERNAL_ERROR, Message, RequestId, error_response
from mcp_guard.wire.text import abridge


class Ledger:
    def __init__(
        self, server: str, out: list[Action], clock: Callable[[], float], *, recording: bool
    ) -> None:
        self.open: dict[RequestId, Request] = {}
        self.recording = recording
        self._server = server
        self._out = out
        self._clock = clock

    def admit(
        self, request_id: RequestId, method: str, message: Message, batch: BatchAnswer | None
    ) -> Request:
        if batch is not None:
            batch.open += 1
        request = self.open[request_id] = Request(request_id, method, message, self._clock(), batch)
        return request

    def find(self, request_id: RequestId | None) -> Request | None:
        return None if request_id is None else self.open.get(request_id)

    def is_open(self, request: Request) -> bool:
        return self.open.get(request.id) is request

    def answer(self, request: Request, answer: Message | None) -> None:
        """None closes a cancelled request. A request that is already closed gets nothing more."""
        if self.is_open(request):
            del self.open[request.id]
            self.deliver(answer, request.batch)

    def deliver(self, answer: Message | None, batch: BatchAnswer | None) -> None:
        packet = answer if batch is None else batch.settle(answer)
        if packet is not None:
            self._out.append(ToClient(packet))

    def turn_away(
        self, request_id: RequestId | None, code: int, text: str, batch: BatchAnswer | None
    ) -> None:
        """Answer something that was never admitted."""
        if batch is not None:
            batch.open += 1
        self.deliver(error_response(request_id, code, text), batch)

    def fail(self, request: Request, text: str) -> None:
        if self.is_open(request):
            self.answer(request, error_response(request.id, INTERNAL_ERROR, text))
            self.report(request, "failed")

    def log(self, call: Call, event: str) -> None:
        self._out.append(Log(f"{abridge(call.tool.name, 128) or 'a task'}: {event}"))

    def report(self, request: Request, outcome: Outcome, capped: Capped | None = None) -> None:
        if not self.recording or not request.is_tool_call or request.call is None:
            return
        record = CallRecord(
            server=self._server,
            tool=request.call.tool.name,
            outcome=outcome,
            seconds=self._clock() - request.started,
            argument_bytes=len(request.message.params.get("arguments", b"")),
            result_bytes=capped.result_bytes if capped else 0,
            sent_bytes=capped.sent_bytes if capped else 0,
            clipped=capped is not None and capped.clipped,
            repaired=request.repaired,
            shrunk=bool(request.call.argument_cuts),
        )
        self._out.append(Report(record))
