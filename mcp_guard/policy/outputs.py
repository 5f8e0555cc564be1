"""Find the tool output in a message, by whichever path it travels, and hold it to the cap.

The paths are the result or error that answers `tools/call` or `tasks/result`, the immediate
response in a new task's `_meta`, and the result or error inside a task's state.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_guard.policy import results
from mcp_guard.policy.call import Call, Clipped
from mcp_guard.policy.notice import Retrieval
from mcp_guard.policy.original import Original
from mcp_guard.policy.remarks import Remark
from mcp_guard.policy.views import ResultView, has_views
from mcp_guard.policy.writeback import Fingerprint
from mcp_guard.wire import codec
from mcp_guard.wire.codec import OBJECT, Members, Raw
from mcp_guard.wire.mend import flatten, mend
from mcp_guard.wire.message import Message, build
from mcp_guard.wire.revisions import IMMEDIATE_RESPONSE_KEY

RESULT_METHODS = frozenset({"tools/call", "tasks/result"})
OUTPUT_METHODS = RESULT_METHODS | {"tasks/get", "tasks/cancel", "notifications/tasks"}

Keep = Callable[[Original], Retrieval | None]
"""Stores an original and says where, or gives None if it was not stored."""


@dataclass(slots=True)
class Capped:
    message: Message
    result_bytes: int = 0
    sent_bytes: int = 0
    clipped: bool = False
    previews: list[Fingerprint] = field(default_factory=list)


def surely_fits(message: Message, call: Call) -> bool:
    """No view is larger than the message that holds it, so most need no reading at all."""
    must_change = message.mended or call.argument_cuts
    return len(message.raw) <= call.limits.max_tool_result_bytes and not must_change


def task_id(message: Message) -> str | None:
    """The id of the task that a message creates or describes."""
    state = message.result if message.is_response else message.params
    found = codec.get(codec.get_members(state, "task") or state, "taskId")
    return found if isinstance(found, str) else None


def cap_output(message: Message, method: str, call: Call, keep: Keep) -> Capped:
    """`method` is the message's own, or that of the request which it answers."""
    try:
        return _cap_output(message, method, call, keep)
    except RecursionError:  # it parsed, but only just
        flat = Message(message.raw, codec.envelope(flatten(mend(message.raw))), mended=True)
        return _cap_output(flat, method, call, keep)


def _cap_output(message: Message, method: str, call: Call, keep: Keep) -> Capped:
    capper = _Capper(call, keep, Capped(message))
    key = "params" if not message.is_response else "error" if message.is_error else "result"
    value = message.fields.get(key)
    if key == "error":
        capped = capper.error(value)
    elif method in RESULT_METHODS and not _is_interim(message):
        capped = capper.result(capper.immediate(value) if isinstance(value, dict) else value, message.blocks)
    else:
        capped = capper.task(capper.immediate(value)) if isinstance(value, dict) else value

    fields = {name: item for name, item in message.fields.items() if name != "result" or key != "error"}
    fields[key] = capped
    # Bytes that this reading does not account for are under a duplicate key, which some parser may prefer.
    hidden_bytes = len(message.raw) - _weight(fields)
    if capper.changed or message.mended or hidden_bytes > call.limits.max_tool_result_bytes:
        capper.outcome.message = build(fields)
        capper.outcome.message.origin = message.origin
    return capper.outcome


def _is_interim(answer: Message) -> bool:
    """Whether a tool call was answered with a task, or with a request for input."""
    if has_views(answer.result):
        return False
    return codec.get(answer.result, "resultType") == "input_required" or task_id(answer) is not None


@dataclass
class _Capper:
    call: Call
    keep: Keep
    outcome: Capped
    changed: bool = False

    def result(self, result: object, blocks: list[Members] | None = None) -> object:
        view = ResultView(result, blocks)
        if view.size > self.call.fitting_bytes:
            return self._clipped(view.size, results.clip(view, self.call, self._store(view)))
        if self.call.argument_cuts:
            return self._changed(view.size, results.tell_of_shrunk_arguments(view, self.call))
        self._measured(view.size, view.size)
        return view.to_json() if "content" in view.fields else result

    def error(self, error: object) -> object:
        remark = Remark.of_error(error)
        if remark.size > self.call.fitting_bytes:
            return self._clipped(remark.size, remark.clip(self.call, self._store(remark)))
        if self.call.argument_cuts:
            return self._changed(remark.size, remark.tell_of_shrunk_arguments(self.call))
        self._measured(remark.size, remark.size)
        return error

    def task(self, state: Members) -> object:
        capped: dict[str, object] = dict(state)
        for key, cap in (("result", self.result), ("error", self.error)):
            if key in state and state[key] != Raw(b"null"):
                capped[key] = cap(
                    codec.members(state[key]) if codec.kind(state[key]) == OBJECT else state[key]
                )
        return capped

    def immediate(self, result: Members) -> Members:
        meta = codec.get_members(result, "_meta")
        if IMMEDIATE_RESPONSE_KEY not in meta:
            return result
        remark = Remark(meta[IMMEDIATE_RESPONSE_KEY])
        if remark.size <= self.call.limits.max_tool_result_bytes:
            return result
        clipped = self._clipped(remark.size, remark.clip(self.call, self._store(remark)))
        return {**result, "_meta": codec.raw({**meta, IMMEDIATE_RESPONSE_KEY: clipped})}

    def _store(self, output: ResultView | Remark) -> Retrieval | None:
        limits = self.call.limits
        return self.keep(output.original(limits.max_tool_result_bytes)) if limits.retain else None

    def _clipped(self, size: int, clipped: Clipped) -> object:
        self.outcome.clipped = True
        self.outcome.previews += clipped.previews
        return self._changed(size, clipped)

    def _changed(self, size: int, clipped: Clipped) -> object:
        self.changed = True
        self._measured(size, clipped.size)
        return clipped.value

    def _measured(self, size: int, sent: int) -> None:
        self.outcome.result_bytes += size
        self.outcome.sent_bytes += sent


def _weight(value: object) -> int:
    """About the size of `value` as JSON, without writing it."""
    if isinstance(value, Raw):
        return len(value)
    if isinstance(value, dict):
        return sum(len(key) + 8 + _weight(item) for key, item in value.items())
    if isinstance(value, list):
        return sum(8 + _weight(item) for item in value)
    return len(codec.dumps(value))
