"""What the clippers know of the call whose output they cut, and what they give back."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcp_guard.config.settings import ToolSettings
from mcp_guard.policy import sentences
from mcp_guard.policy.notice import MAX_NOTICE_BYTES, Loss, Notice, Retrieval
from mcp_guard.policy.output_schemas import NOTICE_OVERHEAD_BYTES
from mcp_guard.policy.shrink import Cut
from mcp_guard.policy.tools import Tool
from mcp_guard.policy.writeback import Fingerprint
from mcp_guard.wire import codec

_PLAIN_NOTICE_BYTES = 640


@dataclass(slots=True)
class Call:
    tool: Tool
    limits: ToolSettings
    argument_cuts: Sequence[Cut] = ()
    """What was cut from the arguments before the server saw them."""

    @property
    def fitting_bytes(self) -> int:
        """The largest view that needs no cut: the cap, less the room to tell of shrunk arguments."""
        if not self.argument_cuts:
            return self.limits.max_tool_result_bytes
        notice = codec.quote(sentences.arguments_shrunk(self.argument_cuts))
        return self.limits.max_tool_result_bytes - len(notice) - NOTICE_OVERHEAD_BYTES

    def notice_room(self, *, with_shape: bool) -> int:
        return min(MAX_NOTICE_BYTES if with_shape else _PLAIN_NOTICE_BYTES, self.limits.preview // 2)

    def notice(self, loss: Loss, retrieval: Retrieval | None) -> Notice:
        return Notice(loss, retrieval, self.tool.narrowing, self.argument_cuts)


@dataclass(frozen=True, slots=True)
class Clipped:
    value: object
    size: int
    previews: Sequence[Fingerprint] = ()
