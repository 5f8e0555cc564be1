"""One client's part of the store: where its clipped originals go, and where it reads them back."""

from dataclasses import dataclass

from mcp_guard.core.actions import Cap
from mcp_guard.policy.notice import Retrieval
from mcp_guard.policy.original import Original
from mcp_guard.policy.outputs import Capped, cap_output, surely_fits
from mcp_guard.retrieval import tool
from mcp_guard.retrieval.store import Store, new_id


@dataclass(frozen=True)
class Shelf:
    store: Store
    scope: str
    tool_name: str | None
    default_cap: int

    def may_wait(self, cap: Cap) -> bool:
        return self.store.remote and not surely_fits(cap.message, cap.call)

    def cap(self, cap: Cap) -> Capped:
        reusable = [] if cap.clip_id is None else [cap.clip_id]

        def keep(original: Original) -> Retrieval | None:
            clip_id = reusable.pop() if reusable else new_id()
            if self.tool_name is None or not self.store.put(self.scope + clip_id, original):
                return None
            return Retrieval(self.tool_name, clip_id)

        return cap_output(cap.message, cap.method, cap.call, keep)

    def read(self, arguments: bytes) -> dict[str, object]:
        return tool.read(self.store, self.scope, arguments, self.default_cap)
