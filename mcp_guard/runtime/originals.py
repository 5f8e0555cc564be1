"""One client's part of the store: where its clipped originals go, and where it reads them back."""

from dataclasses import dataclass

from mcp_guard.arguments import refusals
from mcp_guard.clipping.call import Call
from mcp_guard.clipping.notice import Retrieval
from mcp_guard.clipping.outputs import Capped, Measured, surely_fits
from mcp_guard.clipping.views import Original
from mcp_guard.config.settings import ToolSettings
from mcp_guard.guard.actions import Cap
from mcp_guard.retrieval import tool
from mcp_guard.retrieval.stores.store import Store, new_id
from mcp_guard.wire.text import MARK


@dataclass(frozen=True)
class Originals:
    store: Store
    scope: str
    tool_name: str | None
    """The retrieval tool's, as the model knows it."""
    limits: ToolSettings

    def may_wait(self, cap: Cap) -> bool:
        return self.store.remote and not surely_fits(cap.message, cap.call)

    def cap(self, cap: Cap) -> Capped:
        """Measure, store, and clip with the ids in hand."""
        measured = Measured(cap.message, cap.method, cap.call)
        originals = measured.originals() if cap.call.limits.retain else []
        ids = [cap.clip_id or new_id(), *(new_id() for _ in originals[1:])] if originals else []
        return measured.clip(list(map(self._keep, ids, originals)))

    def read(self, arguments: bytes) -> dict[str, object]:
        limits = self.limits
        return tool.answer(
            self.store, self.scope, arguments, limits.max_tool_result_bytes, limits.preset
        ).result

    def check_may_wait(self, call: Call) -> bool:
        """Whether `check_write_back` may wait on the network."""
        return self.store.remote

    def check_write_back(self, call: Call) -> refusals.Refusal | None:
        """Ask once for each call for which `could_write_back` holds. It blocks as the store does."""
        return refusals.HOLDS_MARK if MARK.search(bytes(call.arguments or b"")) else None

    def _keep(self, clip_id: str, original: Original) -> Retrieval | None:
        if self.tool_name is None or not self.store.put(self.scope + clip_id, original, self.scope):
            return None
        return Retrieval(self.tool_name, clip_id)
