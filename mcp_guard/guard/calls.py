"""A tool call on its way up: checked, and then sent, rewritten or refused.

Calls keep their order: while one waits for a listing, those behind it wait too. No call is
refused or rewritten on a schema that was listed before the call came.
"""

from typing import NamedTuple

from mcp_guard.arguments import refusals
from mcp_guard.arguments.check import Rewrite, check_arguments
from mcp_guard.arguments.refusals import Refusal
from mcp_guard.arguments.writeback import could_write_back
from mcp_guard.clipping.call import Call
from mcp_guard.guard.actions import ToUpstream
from mcp_guard.guard.connection import Connection
from mcp_guard.guard.listing import Listing
from mcp_guard.guard.own_faults import contained
from mcp_guard.guard.requests import Request, Stage
from mcp_guard.tools.catalog import Tool
from mcp_guard.wire.codec import Raw
from mcp_guard.wire.revisions import own_result


class _Held(NamedTuple):
    request: Request
    call: Call
    judged_by: Tool | None
    verdict: Refusal | Rewrite | None
    """It stands if the listing brings the same tool again."""


class CallGate:
    def __init__(self, connection: Connection) -> None:
        self.listing = Listing(connection, on_done=self._release)
        self.held: list[_Held] = []
        self._connection = connection
        self._ledger, self._link, self._catalog = connection.ledger, connection.link, connection.catalog
        self._warned_of: set[str] = set()

    def reset(self) -> None:
        """The upstream is gone."""
        self.held = []
        self.listing.reset()

    def admit(self, request: Request, call: Call) -> None:
        tool = None if self.held else self._catalog.current(call.tool.name)
        verdict = None if tool is None else self._check(request, call)
        if tool is not None and verdict is None:
            self._decide(request, call, None)
            return
        self.held.append(_Held(request, call, tool, verdict))
        if len(self.held) > 1:
            return
        if self.listing.worth_trying:
            self.listing.start(request.message)
        else:
            self._release()

    def refuse(self, request: Request, call: Call, refusal: Refusal) -> None:
        self._ledger.log(call, f"refused: {refusal.cause}")
        self._ledger.answer(request, own_result(request.message, refusal.result()))
        self._ledger.report(request, "refused")

    def _release(self) -> None:
        released, self.held = self.held, []
        for held in released:
            request, call = held.request, held.call
            if self._ledger.is_open(request):
                with contained(self._connection, request):
                    unchanged = held.judged_by is not None and held.judged_by is self._catalog.current(
                        call.tool.name
                    )
                    self._decide(request, call, held.verdict if unchanged else self._check(request, call))

    def _check(self, request: Request, call: Call) -> Refusal | Rewrite | None:
        current = self._catalog.current(call.tool.name)
        tool = call.tool = current or self._catalog.last_known(call.tool.name)
        validating = call.limits.validation != "off"
        if validating and tool.input and tool.input.problem and tool.name not in self._warned_of:
            self._warned_of.add(tool.name)
            self._ledger.log(call, f"its schema is left to the server: {tool.input.problem}")
        return check_arguments(call, trust_schema=current is not None)

    def _decide(self, request: Request, call: Call, verdict: Refusal | Rewrite | None) -> None:
        if self._link.state_lost and not call.tool.read_only and not isinstance(verdict, Refusal):
            self._link.state_lost, verdict = False, refusals.RESTARTED
        if not isinstance(verdict, Refusal) and could_write_back(call):
            verdict = self._connection.check_write_back(call) or verdict
        if isinstance(verdict, Refusal):
            self.refuse(request, call, verdict)
            return
        message = request.message
        if verdict is not None:
            sizes = f"{len(message.params['arguments'])} -> {len(verdict.arguments)} bytes"
            if verdict.repaired:
                self._ledger.log(
                    call, "repaired arguments" if verdict.cuts else f"repaired arguments: {sizes}"
                )
            if verdict.cuts:
                self._ledger.log(call, f"shrank arguments: {sizes}")
            request.repaired, call.argument_cuts = verdict.repaired, verdict.cuts
            message = message.with_params(arguments=Raw(verdict.arguments))
        request.stage = Stage.SENT
        self._connection.out.append(ToUpstream(message))
