"""What the upstream sends. An answer that no open request waits for is dropped, so none passes uncapped."""

from mcp_guard.clipping.outputs import OUTPUT_METHODS
from mcp_guard.clipping.views import has_views
from mcp_guard.guard.actions import Log, ToClient, ToUpstream, Wake
from mcp_guard.guard.connection import Connection
from mcp_guard.guard.own_faults import give_up
from mcp_guard.guard.requests import Request, Stage
from mcp_guard.guard.results import ResultGate
from mcp_guard.rpc import errors
from mcp_guard.wire import codec
from mcp_guard.wire.ids import ACKNOWLEDGED, CANCELLED
from mcp_guard.wire.message import Batch, Failure, Message, RequestId, as_id, error_response
from mcp_guard.wire.revisions import SUBSCRIPTION_KEY

REAL_ANSWER_SECONDS = 0.5


class UpstreamSide:
    def __init__(self, connection: Connection, results: ResultGate) -> None:
        self._connection = connection
        self._ledger, self._link, self._out = connection.ledger, connection.link, connection.out
        self._results = results
        self._doubtful: dict[str, Message] = {}

    def receive(self, message: Message | Failure, batch: Batch | None) -> None:
        request_id = None if message.is_request else message.id
        request = self._ledger.find(request_id)
        if request is not None and request.stage is not Stage.SENT:
            request = None
        try:
            if request_id in self._link.own_requests:
                self._link.own_requests.pop(request_id)(message)
            elif isinstance(message, Failure):
                self._failure(message, request)
            elif request is not None:
                self._answer(request, message, batch)
            elif message.method is not None:
                self._initiative(message, message.method)
            elif request_id is None:  # an error about something that the server could not read
                self._results.admit(message, "", None)
        except Exception as error:
            give_up(self._connection, request, error)

    def wake(self, token: str) -> None:
        if (answer := self._doubtful.pop(token, None)) is not None:
            self.receive(answer, None)

    def reset(self) -> None:
        """The upstream is gone."""
        self._doubtful.clear()

    def _answer(self, request: Request, answer: Message, batch: Batch | None) -> None:
        self._link.note_answer(request.message, answer)
        if request.batch is not None:
            request.batch.source = batch
        if request.method in OUTPUT_METHODS:
            self._results.admit(answer, request.method, request)
        elif request.call is not None and (answer.is_error or has_views(answer.result)):
            self._results.admit(answer, "tools/call", request)
        elif request.method == "tools/list":
            first = request.message.param("cursor") is None
            self._ledger.answer(request, self._connection.catalog.for_client(answer, first=first))
        else:
            self._ledger.answer(request, answer)

    def _initiative(self, message: Message, method: str) -> None:
        if message.id is not None:
            self._connection.asked.add(message.id)
        elif method in OUTPUT_METHODS:
            self._results.admit(message, method, None)
            return
        elif method == "notifications/tools/list_changed":
            self._connection.catalog.mark_stale()
        elif method == CANCELLED:
            request_id = as_id(message.param("requestId"))
            if not self._connection.settle_asked(request_id) and (ended := self._subscription(request_id)):
                self._ledger.answer(ended, None)
        elif method == ACKNOWLEDGED:
            subscription = self._subscription(as_id(codec.get(message.meta, SUBSCRIPTION_KEY)))
            if subscription is not None:
                if subscription.acknowledged:  # it was replayed after a restart
                    return
                subscription.acknowledged = True
        self._out.append(ToClient(message))

    def _subscription(self, request_id: RequestId | None) -> Request | None:
        request = self._ledger.find(request_id)
        return request if request is not None and request.is_subscription else None

    def _failure(self, failure: Failure, request: Request | None) -> None:
        answer = failure.ends_in
        if answer is not None and (answer.id in self._ledger.open or answer.id in self._link.own_requests):
            # It follows a print with no line end, or is quoted by a log line, and then the real one is next.
            self._doubtful[token := f"answer {answer.id!r}"] = answer
            self._out.append(Wake(REAL_ANSWER_SECONDS, token))
        waiting = [] if request is None else [request]
        if failure.is_batch:
            waiting = [
                other for other in self._ledger.open.values() if other.batch and other.stage is Stage.SENT
            ]
        for other in waiting:
            may_have_run = other.is_tool_call and failure.may_have_run
            self._ledger.fail(other, errors.unanswered(failure.reason, may_have_run=may_have_run))
        if failure.is_request and failure.id is not None:
            refusal = error_response(failure.id, failure.code, errors.unreadable(failure.reason))
            self._out.append(ToUpstream(refusal))
        what = "no answer from the server" if waiting else "dropped output from the server"
        self._out.append(Log(f"{what}: {failure.reason}", repetitive=True))
