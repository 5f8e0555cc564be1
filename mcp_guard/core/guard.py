"""The Guard: one client, one upstream, and no I/O. Each public method returns actions.

It holds to this, whatever the order of events:

- Each request that is not cancelled gets exactly one answer, and no tool call runs twice.
- An answer that no open request waits for is dropped, so none passes uncapped.
- A message that needs no change is sent on as the object that came, and so as the same bytes.
"""

import time
from collections.abc import Callable, Collection

from mcp_guard.config.model import Server
from mcp_guard.core.actions import Action, Cap, Log, Retrieve, ToClient, ToUpstream
from mcp_guard.core.calls import CallGate
from mcp_guard.core.ledger import Ledger
from mcp_guard.core.link import Link, State
from mcp_guard.core.own_faults import contained, give_up
from mcp_guard.core.requests import BatchAnswer, Request, Stage
from mcp_guard.core.results import ResultGate
from mcp_guard.policy import sentences
from mcp_guard.policy.call import Call
from mcp_guard.policy.catalog import Catalog
from mcp_guard.policy.outputs import OUTPUT_METHODS, Capped
from mcp_guard.policy.tools import Tool
from mcp_guard.policy.views import ResultView
from mcp_guard.policy.writeback import RecentPreviews
from mcp_guard.wire import codec
from mcp_guard.wire.message import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    Batch,
    Failure,
    Message,
    Received,
    RequestId,
    as_id,
    error_response,
    notification,
)
from mcp_guard.wire.revisions import SUBSCRIPTION_KEY, own_result

REMEMBERED_CANCELLATIONS = 1024


class Guard:
    def __init__(
        self,
        server: Server,
        *,
        retrieval_tool: dict[str, object] | None,
        new_id: Callable[[], str],
        previews: RecentPreviews,
        recording: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """The relay is taken to be connecting already. `recording` asks for a Report of each call."""
        self._server = server
        self._retrieval_name = retrieval_tool["name"] if retrieval_tool else None
        self._out: list[Action] = []
        self._catalog = Catalog(server.for_tool, retrieval_tool)
        self._ledger = Ledger(server.name, self._out, clock, recording=recording)
        self._link = Link(self._out, clock, f"mcp-guard-{new_id()}", self._flush)
        self._calls = CallGate(self._ledger, self._link, self._catalog, previews, self._out, clock)
        self._results = ResultGate(self._ledger, previews, self._out, Call(Tool(""), server.settings), new_id)
        self._queue: list[Request | Message] = []
        """What the client sent while the upstream was not up."""
        self._asked: set[RequestId] = set()
        """The upstream's requests that wait for the client."""
        self._cancelled: dict[RequestId, Call] = {}
        self._backlog_bytes = 0

    @property
    def idle(self) -> bool:
        """Whether nothing is left to wait for. A subscription never ends by itself."""
        starting = self._link.state is State.CONNECTING
        return not starting and all(request.is_subscription for request in self._ledger.open.values())

    @property
    def backlog_bytes(self) -> int:
        """About how much is held back from the upstream. The relay stops reading when it grows."""
        return self._backlog_bytes

    def from_client(self, received: Received) -> list[Action]:
        if self._link.state is not State.DOWN and not isinstance(received, Failure):
            self._backlog_bytes += len(received.raw)
        if not isinstance(received, Batch):
            self._from_client(received, None)
            return self._take()
        answers = BatchAnswer()
        for element in received.elements:
            self._from_client(element, answers)
        self._ledger.deliver(None, answers)
        return _rejoin(self._take(), received, ToUpstream)

    def from_upstream(self, received: Received) -> list[Action]:
        if not isinstance(received, Batch):
            self._from_upstream(received, None)
            return self._take()
        for element in received.elements:
            self._from_upstream(element, received)
        return _rejoin(self._take(), received, ToClient)

    def capped(self, cap: Cap, outcome: Capped | Exception) -> list[Action]:
        if isinstance(outcome, Exception):
            give_up(self._ledger, self._out, cap.request, outcome)
        else:
            self._results.capped(cap, outcome)
        return self._take()

    def retrieved(self, retrieve: Retrieve, outcome: dict[str, object] | Exception) -> list[Action]:
        request = retrieve.request
        if isinstance(outcome, Exception):
            give_up(self._ledger, self._out, request, outcome)
        elif self._ledger.is_open(request):
            answer = own_result(request.message, outcome)
            size = ResultView(answer.result).size
            self._ledger.report(
                request, "error" if outcome.get("isError") else "ok", Capped(answer, size, size)
            )
            self._ledger.answer(request, answer)
        return self._take()

    def connected(self) -> list[Action]:
        self._link.connected()
        return self._take()

    def wake(self, token: str) -> list[Action]:
        self._link.wake(token)
        self._calls.listing.wake(token)
        return self._take()

    def lost(self, reason: str, unrun: Collection[RequestId] = ()) -> list[Action]:
        """The upstream is gone, or could not be reached. `unrun` is as in `Closed`."""
        self._link.lost()
        self._calls.listing.reset()
        self._calls.held, self._queue, self._backlog_bytes = [], [], 0
        for request_id in self._asked:
            self._out.append(ToClient(notification("notifications/cancelled", {"requestId": request_id})))
        self._asked.clear()

        state_lost = self._link.state_lost
        for request in [
            request for request in self._ledger.open.values() if request.stage is not Stage.FINISHING
        ]:
            was_sent = request.stage is Stage.SENT and request.id not in unrun
            if was_sent and request.is_subscription:
                request.stage = Stage.QUEUED
                self._queue.append(request)
            elif unrun and not was_sent and not request.retried:
                request.stage, request.retried = Stage.QUEUED, True
                self._dispatch(request)
            else:
                is_call = request.is_tool_call
                text = sentences.unanswered(
                    reason, may_have_run=is_call and was_sent, state_lost=is_call and state_lost
                )
                self._ledger.fail(request, text)
                self._link.state_lost &= not is_call
        return self._take()

    def _take(self) -> list[Action]:
        if not self._queue and not self._calls.held:
            self._backlog_bytes = 0
        actions = self._out[:]
        self._out.clear()
        return actions

    def _from_client(self, message: Message | Failure, batch: BatchAnswer | None) -> None:
        if isinstance(message, Failure):
            self._client_failure(message, batch)
        elif message.method is None:
            if message.id in self._asked:
                self._asked.remove(message.id)
                self._out.append(ToUpstream(message))
        elif message.id is None:
            self._client_notification(message)
        elif message.id in self._ledger.open:
            self._ledger.turn_away(message.id, INVALID_REQUEST, sentences.DUPLICATE_ID, batch)
        else:
            request = self._ledger.admit(message.id, message.method, message, batch)
            try:
                self._client_request(request)
            except Exception as error:
                give_up(self._ledger, self._out, request, error)

    def _client_failure(self, failure: Failure, batch: BatchAnswer | None) -> None:
        text = sentences.unreadable(failure.reason)
        if not failure.is_request and failure.id in self._asked:
            self._asked.remove(failure.id)
            self._out.append(ToUpstream(error_response(failure.id, INTERNAL_ERROR, text)))
        else:
            self._ledger.turn_away(
                None if failure.id in self._ledger.open else failure.id, failure.code, text, batch
            )

    def _client_notification(self, message: Message) -> None:
        if message.method == "notifications/initialized":
            self._link.note_initialized(message)
        elif message.method == "notifications/cancelled":
            request_id = as_id(message.param("requestId"))
            request = None if request_id is None else self._ledger.open.get(request_id)
            if request is not None:
                self._cancel(request)
                if request.stage is not Stage.SENT:
                    return
        if self._link.state is State.UP:
            self._out.append(ToUpstream(message))
        elif self._link.state is not State.DOWN:
            self._queue.append(message)

    def _cancel(self, request: Request) -> None:
        self._ledger.report(request, "cancelled")
        self._ledger.answer(request, None)
        if request.call is not None and request.stage is Stage.SENT:
            if len(self._cancelled) >= REMEMBERED_CANCELLATIONS:
                del self._cancelled[next(iter(self._cancelled))]
            self._cancelled[request.id] = request.call

    def _client_request(self, request: Request) -> None:
        name = request.message.param("name") if request.is_tool_call else None
        if not isinstance(name, str):
            # If the client uses a cancelled call's id again, that call's late result must still be capped.
            request.call = self._cancelled.pop(request.id, None)
            self._dispatch(request)
            return
        call = request.call = Call(self._catalog.last_known(name), self._server.for_tool(name))
        if name == self._retrieval_name:
            request.stage = Stage.FINISHING
            self._out.append(Retrieve(request, bytes(request.message.params.get("arguments", b"{}"))))
        elif call.limits.hidden:
            self._ledger.log(call, "refused: it is hidden")
            self._ledger.report(request, "refused")
            self._ledger.answer(
                request, error_response(request.id, INVALID_PARAMS, sentences.unknown_tool(name))
            )
        elif request.message.mended:
            self._calls.refuse(request, call, sentences.MALFORMED)
        else:
            self._dispatch(request)

    def _dispatch(self, request: Request) -> None:
        if self._link.state is not State.UP:
            self._queue.append(request)
            self._link.note_request(request.message)
        elif request.is_tool_call and request.call is not None:
            self._calls.admit(request, request.call)
        else:
            request.stage = Stage.SENT
            self._out.append(ToUpstream(request.message))

    def _flush(self) -> None:
        queued, self._queue = self._queue, []
        for item in queued:
            if isinstance(item, Message):
                self._out.append(ToUpstream(item))
            elif self._ledger.is_open(item):
                with contained(self._ledger, self._out, item):
                    self._dispatch(item)

    def _from_upstream(self, message: Message | Failure, batch: Batch | None) -> None:
        is_answer = not message.is_request if isinstance(message, Failure) else message.method is None
        request_id = message.id if is_answer else None
        request = None if request_id is None else self._ledger.open.get(request_id)
        if request is not None and request.stage is not Stage.SENT:
            request = None
        try:
            if request_id in self._link.own_requests:
                self._link.own_requests.pop(request_id)(message)
            elif isinstance(message, Failure):
                self._upstream_failure(message, request)
            elif message.method is not None:
                self._upstream_initiative(message, message.method)
            elif request is not None:
                self._answer(request, message, batch)
            elif request_id is None:  # the server could not read something
                self._results.admit(message, "", None)
        except Exception as error:
            give_up(self._ledger, self._out, request, error)

    def _answer(self, request: Request, answer: Message, batch: Batch | None) -> None:
        self._link.note_answer(request.message, answer)
        if request.batch is not None:
            request.batch.source = batch
        if request.method in OUTPUT_METHODS:
            self._results.admit(answer, request.method, request)
        elif request.call is not None and (
            answer.is_error or answer.result.keys() & {"content", "structuredContent"}
        ):
            self._results.admit(answer, "tools/call", request)
        elif request.method == "tools/list":
            first = request.message.param("cursor") is None
            self._ledger.answer(request, self._catalog.for_client(answer, first=first))
        else:
            self._ledger.answer(request, answer)

    def _upstream_initiative(self, message: Message, method: str) -> None:
        if message.id is not None:
            self._asked.add(message.id)
        elif method in OUTPUT_METHODS:
            self._results.admit(message, method, None)
            return
        elif method == "notifications/tools/list_changed":
            self._catalog.mark_stale()
        elif method == "notifications/cancelled":
            request_id = as_id(message.param("requestId"))
            if request_id in self._asked:
                self._asked.remove(request_id)
            elif ended := self._subscription(request_id):
                self._ledger.answer(ended, None)
        elif method == "notifications/subscriptions/acknowledged":
            subscription = self._subscription(as_id(codec.get(message.meta, SUBSCRIPTION_KEY)))
            if subscription is not None:
                if subscription.acknowledged:  # it was replayed after a restart
                    return
                subscription.acknowledged = True
        self._out.append(ToClient(message))

    def _subscription(self, request_id: RequestId | None) -> Request | None:
        request = None if request_id is None else self._ledger.open.get(request_id)
        return request if request is not None and request.is_subscription else None

    def _upstream_failure(self, failure: Failure, request: Request | None) -> None:
        waiting = [] if request is None else [request]
        if failure.is_batch:
            waiting = [
                other for other in self._ledger.open.values() if other.batch and other.stage is Stage.SENT
            ]
        for other in waiting:
            may_have_run = other.is_tool_call and failure.may_have_run
            self._ledger.fail(other, sentences.unanswered(failure.reason, may_have_run=may_have_run))
        if failure.is_request and failure.id is not None:
            self._out.append(
                ToUpstream(error_response(failure.id, failure.code, sentences.unreadable(failure.reason)))
            )
        what = "no answer from the server" if waiting else "dropped output from the server"
        self._out.append(Log(f"{what}: {failure.reason}", repetitive=True))


def _rejoin(actions: list[Action], batch: Batch, direction: type[ToClient | ToUpstream]) -> list[Action]:
    """If each element of a batch passed unchanged, send the batch itself."""
    passed = tuple(action.packet for action in actions if isinstance(action, direction))
    if passed != batch.elements:
        return actions
    return [direction(batch), *(action for action in actions if not isinstance(action, direction))]
