"""Clip tool output that is not a result: a JSON-RPC error, or a task's immediate response.

Each is one text, which takes the notice at its end. An error's data shares the cap with its
message, and stays whole if it can, as programs read it.
"""

from mcp_guard.policy import sentences
from mcp_guard.policy.call import Call, Clipped
from mcp_guard.policy.notice import Loss, Retrieval
from mcp_guard.policy.original import Original, Span
from mcp_guard.policy.resume import in_structure
from mcp_guard.policy.shrink import shrink
from mcp_guard.policy.text import TextCutter
from mcp_guard.policy.views import text_of
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Members, Raw
from mcp_guard.wire.message import INTERNAL_ERROR

_MAX_CODE_BYTES = 24


class Remark:
    def __init__(self, text: Raw, details: Members | None = None, code: Raw | None = None) -> None:
        self._text = text_of(text)
        self._details = codec.compact(codec.dumps(details)) if details else b""
        self._code = code
        self.size = len(self._text) + len(self._details)

    @classmethod
    def of_error(cls, error: object) -> "Remark":
        """`error` is `Members`, or whatever else the server put there."""
        details: Members = dict(error) if isinstance(error, dict) else {"message": codec.raw(error)}
        code = details.pop("code", None)
        if code is None or len(code) > _MAX_CODE_BYTES:
            code = codec.raw(INTERNAL_ERROR)
        return cls(details.pop("message", Raw(b'""')), details, code)

    def original(self, cap: int) -> Original:
        return Original(self._text, (Span(1, 0, len(self._text)),), self._details or None, True, cap)

    def clip(self, call: Call, retrieval: Retrieval | None) -> Clipped:
        cap, room = call.limits.max_tool_result_bytes, call.notice_room(with_shape=True)
        budget = call.limits.preview - room - 1
        text, details = self._text, self._details
        loss = None
        if len(details) > (cap - room) // 2:
            shrunk = shrink(details, max(budget // 2, budget - len(text)), keep={"data"})
            loss = Loss(len(details) - len(shrunk.json), in_structure(details, shrunk.cuts), shrunk)
            details = shrunk.json
            budget -= len(details)
        else:
            budget = min(budget, cap - room - 1 - len(details))
        if loss is None or len(text) > budget:
            preview = TextCutter(text, call.limits.keep).cut(budget)
            text = preview.before_notice
            resume = preview.resume(0, None)
            if loss is None:
                loss = Loss(preview.cut_bytes, resume, preview.shrunk)
            else:
                loss = Loss(preview.cut_bytes + loss.cut_bytes, resume, loss.shrunk, also=loss.resume)
        return self._with_notice(text, details, call.notice(loss, retrieval).text(room))

    def tell_of_shrunk_arguments(self, call: Call) -> Clipped:
        return self._with_notice(self._text, self._details, sentences.arguments_shrunk(call.argument_cuts))

    def _with_notice(self, text: bytes, details: bytes, notice: bytes) -> Clipped:
        text = b"%b\n%b" % (text, notice)
        message = Raw(codec.quote(text))
        if self._code is None:
            return Clipped(message, len(text))
        error = {"code": self._code, "message": message, **codec.members(details or b"{}")}
        return Clipped(error, len(text) + len(details))
