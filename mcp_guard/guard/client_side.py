"""What the client sends: requests are admitted and sent on, or wait while the upstream is not up."""

from mcp_guard.arguments import refusals
from mcp_guard.clipping.call import Call
from mcp_guard.config.model import Server
from mcp_guard.guard.actions import Log, Retrieve, ToUpstream
from mcp_guard.guard.calls import CallGate
from mcp_guard.guard.connection import Connection
from mcp_guard.guard.link import State
from mcp_guard.guard.own_faults import contained, give_up
from mcp_guard.guard.requests import BatchAnswer, Request, Stage
from mcp_guard.rpc import errors
from mcp_guard.wire.ids import CANCELLED
from mcp_guard.wire.message import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    Failure,
    Message,
    RequestId,
    as_id,
    error_response,
)

REMEMBERED_CANCELLATIONS = 1024


class ClientSide:
    def __init__(self, connection: Connection, server: Server, retrieval_tool: object) -> None:
        self.queue: list[Request | Message] = []
        """What waits for the upstream to be up."""
        self.calls = CallGate(connection)
        self._connection = connection
        self._ledger, self._link, self._out = connection.ledger, connection.link, connection.out
        self._for_tool = server.for_tool
        self._retrieval_tool = retrieval_tool
        self._cancelled: dict[RequestId, Call] = {}

    def receive(self, message: Message | Failure, batch: BatchAnswer | None) -> None:
        if isinstance(message, Failure):
            self._failure(message, batch)
        elif message.method is None:
            if self._connection.settle_asked(message.id):
                self._out.append(ToUpstream(message))
        elif message.id is None:
            self._notification(message)
        elif message.id in self._ledger.open:
            self._ledger.turn_away(message.id, INVALID_REQUEST, errors.DUPLICATE_ID, batch)
        else:
            request = self._ledger.admit(message.id, message.method, message, batch)
            try:
                self._request(request)
            except Exception as error:
                give_up(self._connection, request, error)

    def dispatch(self, request: Request) -> None:
        if self._link.state is not State.UP:
            self.queue.append(request)
            self._link.note_request(request.message)
        elif request.is_tool_call and request.call is not None:
            self.calls.admit(request, request.call)
        else:
            request.stage = Stage.SENT
            self._out.append(ToUpstream(request.message))

    def flush(self) -> None:
        """The upstream is up."""
        queued, self.queue = self.queue, []
        for item in queued:
            if isinstance(item, Message):
                self._out.append(ToUpstream(item))
            elif self._ledger.is_open(item):
                with contained(self._connection, item):
                    self.dispatch(item)

    def _request(self, request: Request) -> None:
        name = request.message.param("name") if request.is_tool_call else None
        if not isinstance(name, str):
            # If the client uses a cancelled call's id again, that call's late result must still be capped.
            request.call = self._cancelled.pop(request.id, None)
            self.dispatch(request)
            return
        call = request.call = Call(
            self._connection.catalog.last_known(name),
            self._for_tool(name),
            (),
            request.message,
            self._link.handshake,
        )
        if name == self._retrieval_tool:
            request.stage = Stage.FINISHING
            self._out.append(Retrieve(request, bytes(request.message.params.get("arguments", b"{}"))))
        elif call.limits.hidden:
            self._ledger.log(call, "refused: it is hidden")
            self._ledger.report(request, "refused")
            self._ledger.answer(
                request, error_response(request.id, INVALID_PARAMS, errors.unknown_tool(name))
            )
        elif request.message.mended:
            self.calls.refuse(request, call, refusals.MALFORMED)
        else:
            self.dispatch(request)

    def _notification(self, message: Message) -> None:
        if message.method == "tools/call":  # it could be neither refused nor answered
            self._out.append(Log("dropped a tools/call that has no id", repetitive=True))
            return
        if message.method == "notifications/initialized":
            self._link.note_initialized(message)
        elif message.method == CANCELLED:
            request = self._ledger.find(as_id(message.param("requestId")))
            if request is not None:
                self._cancel(request)
                if request.stage is not Stage.SENT:
                    return
        if self._link.state is State.UP:
            self._out.append(ToUpstream(message))
        elif self._link.state is not State.DOWN:
            self.queue.append(message)

    def _cancel(self, request: Request) -> None:
        self._ledger.report(request, "cancelled")
        self._ledger.answer(request, None)
        if request.call is not None and request.stage is Stage.SENT:
            if len(self._cancelled) >= REMEMBERED_CANCELLATIONS:
                del self._cancelled[next(iter(self._cancelled))]
            self._cancelled[request.id] = request.call

    def _failure(self, failure: Failure, batch: BatchAnswer | None) -> None:
        text = errors.unreadable(failure.reason)
        if not failure.is_request and self._connection.settle_asked(failure.id):
            self._out.append(ToUpstream(error_response(failure.id, INTERNAL_ERROR, text)))
        else:
            request_id = None if failure.id in self._ledger.open else failure.id
            self._ledger.turn_away(request_id, failure.code, text, batch)
