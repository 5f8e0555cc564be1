"""The Guard: one client, one upstream, and no I/O. Each public method returns actions.

    from_client   -> client_side   -> calls   -> ToUpstream
    from_upstream -> upstream_side -> results -> ToClient, or first Cap

Whatever the order of events, each request that is not cancelled gets exactly one answer, no tool
call runs twice, and a message that needs no change is sent on as the very object that came.
"""

import time
from collections.abc import Callable, Collection

from mcp_guard.arguments.refusals import Refusal
from mcp_guard.clipping.call import Call
from mcp_guard.clipping.outputs import Capped
from mcp_guard.clipping.views import ResultView
from mcp_guard.config.model import Server
from mcp_guard.guard.actions import Action, Cap, Retrieve, ToClient, ToUpstream
from mcp_guard.guard.client_side import ClientSide
from mcp_guard.guard.connection import Connection
from mcp_guard.guard.ledger import Ledger
from mcp_guard.guard.link import Link, State
from mcp_guard.guard.own_faults import give_up
from mcp_guard.guard.requests import BatchAnswer, Stage
from mcp_guard.guard.results import ResultGate
from mcp_guard.guard.upstream_side import UpstreamSide
from mcp_guard.rpc import errors
from mcp_guard.tools.catalog import Catalog, Tool
from mcp_guard.wire.ids import CANCELLED
from mcp_guard.wire.message import Batch, Failure, Received, RequestId, notification
from mcp_guard.wire.revisions import own_result


class Guard:
    def __init__(
        self,
        server: Server,
        *,
        retrieval_tool: dict[str, object] | None,
        new_id: Callable[[], str],
        check_write_back: Callable[[Call], Refusal | None],
        recording: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """The relay is taken to be connecting already. `recording` asks for a Report of each call."""
        self.backlog_bytes = 0
        """How much has come since anything was first held back. The relay stops reading when it grows."""
        self._out: list[Action] = []
        self._ledger = Ledger(server.name, self._out, clock, recording=recording)
        self._link: Link = Link(self._out, clock, f"mcp-guard-{new_id()}", on_up=lambda: self._client.flush())
        catalog = Catalog(server.for_tool, retrieval_tool)
        self._connection: Connection = Connection(
            self._out, clock, self._ledger, self._link, catalog, check_write_back
        )
        self._results = ResultGate(self._connection, Call(Tool(""), server.settings), new_id)
        self._client: ClientSide = ClientSide(
            self._connection, server, retrieval_tool and retrieval_tool["name"]
        )
        self._upstream = UpstreamSide(self._connection, self._results)

    @property
    def idle(self) -> bool:
        """Whether nothing is left to wait for. A subscription never ends by itself."""
        starting = self._link.state is State.CONNECTING
        return not starting and all(request.is_subscription for request in self._ledger.open.values())

    def from_client(self, received: Received) -> list[Action]:
        if self._link.state is not State.DOWN and not isinstance(received, Failure):
            self.backlog_bytes += len(received.raw)
        if not isinstance(received, Batch):
            self._client.receive(received, None)
            return self._take()
        answers = BatchAnswer()
        for element in received.elements:
            self._client.receive(element, answers)
        self._ledger.deliver(None, answers)
        return _rejoin(self._take(), received, ToUpstream)

    def from_upstream(self, received: Received) -> list[Action]:
        if not isinstance(received, Batch):
            self._upstream.receive(received, None)
            return self._take()
        for element in received.elements:
            self._upstream.receive(element, received)
        return _rejoin(self._take(), received, ToClient)

    def capped(self, cap: Cap, outcome: Capped | Exception) -> list[Action]:
        if isinstance(outcome, Exception):
            give_up(self._connection, cap.request, outcome)
        else:
            self._results.capped(cap, outcome)
        return self._take()

    def retrieved(self, retrieve: Retrieve, outcome: dict[str, object] | Exception) -> list[Action]:
        request = retrieve.request
        if isinstance(outcome, Exception):
            give_up(self._connection, request, outcome)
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
        self._upstream.wake(token)
        self._client.calls.listing.wake(token)
        return self._take()

    def lost(self, reason: str, unrun: Collection[RequestId] = ()) -> list[Action]:
        """The upstream is gone, or could not be reached. `unrun` is as in `Closed`."""
        self._upstream.reset()
        self._link.lost()
        self._client.calls.reset()
        self._client.queue, self.backlog_bytes = [], 0
        while self._connection.asked:
            withdrawn = notification(CANCELLED, {"requestId": self._connection.asked.pop()})
            self._out.append(ToClient(withdrawn))

        state_lost = self._link.state_lost
        for request in [
            request for request in self._ledger.open.values() if request.stage is not Stage.FINISHING
        ]:
            was_sent = request.stage is Stage.SENT and request.id not in unrun
            if was_sent and request.is_subscription:
                request.stage = Stage.QUEUED
                self._client.queue.append(request)
            elif unrun and not was_sent and not request.retried:
                request.stage, request.retried = Stage.QUEUED, True
                self._client.dispatch(request)
            elif request.is_tool_call:
                self._ledger.fail(
                    request, errors.unanswered(reason, may_have_run=was_sent, state_lost=state_lost)
                )
                self._link.state_lost = False
            else:
                self._ledger.fail(request, errors.unanswered(reason, may_have_run=False))
        return self._take()

    def shut_down(self) -> list[Action]:
        """Nothing more will come, not even the outcome of a Cap or a Retrieve."""
        actions = self.lost(errors.SHUTTING_DOWN)
        for request in list(self._ledger.open.values()):
            text = errors.unanswered(errors.SHUTTING_DOWN, may_have_run=request.is_tool_call)
            self._ledger.fail(request, text)
        return actions + self._take()

    def _take(self) -> list[Action]:
        if not self._client.queue and not self._client.calls.held:
            self.backlog_bytes = 0
        actions = self._out[:]
        self._out.clear()
        return actions


def _rejoin(actions: list[Action], batch: Batch, direction: type[ToClient | ToUpstream]) -> list[Action]:
    """If each element of a batch passed unchanged, send the batch itself."""
    passed = tuple(action.packet for action in actions if isinstance(action, direction))
    if passed != batch.elements:
        return actions
    return [direction(batch), *(action for action in actions if not isinstance(action, direction))]
