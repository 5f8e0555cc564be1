"""The state that the parts of one Guard share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_guard.core.actions import Action
from mcp_guard.core.ledger import Ledger
from mcp_guard.core.link import Link
from mcp_guard.policy.catalog import Catalog
from mcp_guard.policy.writeback import RecentPreviews
from mcp_guard.wire.message import RequestId


@dataclass(frozen=True, slots=True)
class Connection:
    out: list[Action]
    """What the relay is to do, gathered during one call to the Guard."""
    clock: Callable[[], float]
    ledger: Ledger
    link: Link
    catalog: Catalog
    previews: RecentPreviews
    asked: set[RequestId] = field(default_factory=set)
    """The upstream's requests that wait for the client."""

    def settle_asked(self, request_id: RequestId | None) -> bool:
        """Whether the upstream was waiting for this answer. It is not any more."""
        if request_id not in self.asked:
            return False
        self.asked.remove(request_id)
        return True
