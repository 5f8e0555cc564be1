"""The state that the parts of one Guard share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_guard.arguments.refusals import Refusal
from mcp_guard.clipping.call import Call
from mcp_guard.guard.actions import Action
from mcp_guard.guard.ledger import Ledger
from mcp_guard.guard.link import Link
from mcp_guard.tools.catalog import Catalog
from mcp_guard.wire.message import RequestId


@dataclass(frozen=True, slots=True)
class Connection:
    out: list[Action]
    """What the relay is to do, gathered during one call to the Guard."""
    clock: Callable[[], float]
    ledger: Ledger
    link: Link
    catalog: Catalog
    check_write_back: Callable[[Call], Refusal | None]
    asked: set[RequestId] = field(default_factory=set)
    """The upstream's requests that wait for the client."""

    def settle_asked(self, request_id: RequestId | None) -> bool:
        """Whether the upstream was waiting for this answer. It is not any more."""
        if request_id not in self.asked:
            return False
        self.asked.remove(request_id)
        return True
