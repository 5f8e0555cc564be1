"""Shrink the old tool calls and results in a model API's message history.

It knows OpenAI's chat messages and response items, and Anthropic's messages, as dicts or as the
SDKs' own objects. Each message is shrunk by itself, to the same bytes every time, so a prompt cache
stays warm as the history grows. What needs no change is returned as the very same object.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import orjson

from mcp_guard.clipping.kinds.preview import PlainText
from mcp_guard.config.settings import MIN_RESULT_BYTES
from mcp_guard.library import Clipper, checked_cap, is_within, shrink_arguments, shrink_json

_Message = TypeVar("_Message")

_LEAST_ARGUMENT_BYTES = 64
_TEXT_PARTS = ("text", "input_text")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_CALLS = {"function_call": "arguments", "mcp_call": "arguments", "tool_use": "input", "mcp_tool_use": "input"}
"""Where each type of item or block holds a call's arguments."""
_BUILT_IN_CALLS = {
    "apply_patch_call": ("operation", "diff"),
    "shell_call": ("action", "commands"),
    "local_shell_call": ("action", "command"),
    "code_interpreter_call": ("code",),
}
"""The one part of such a call that can be large. The API needs the rest as it is."""
_RESULTS = {
    "mcp_call": "output",
    "code_interpreter_call": "outputs",
    "tool_result": "content",
    "mcp_tool_result": "content",
}
"""Where each holds a result. So does every type that ends in `_call_output`."""
_STREAMS = ("stdout", "stderr", "logs")
_NOTICE = re.compile(r'\[mcp-guard: \d+ bytes cut\] [ -~]{0,300}\{"id":"[ -~]{0,500}\n')


def shrink_history(
    messages: Sequence[_Message],
    *,
    max_argument_bytes: int,
    max_result_bytes: int,
    keep_last: int = 2,
    clipper: Clipper | None = None,
) -> list[_Message]:
    """The messages, with the arguments and results in all but the last `keep_last` held to these sizes.

    Arguments stay valid JSON. With a `clipper`, its retrieval tool reads what was cut from results.
    """
    if isinstance(messages, str | bytes | Mapping):
        raise TypeError("shrink_history takes a list of messages: for one output, use Clipper.clip_text")
    if keep_last < 0:
        raise ValueError("keep_last must be at least 0")
    if max_argument_bytes < _LEAST_ARGUMENT_BYTES:
        raise ValueError(f"max_argument_bytes must be at least {_LEAST_ARGUMENT_BYTES}")
    checked_cap("max_result_bytes", max_result_bytes)
    clipper = clipper or Clipper(max_bytes=max_result_bytes, preview_bytes=max_result_bytes, retain=False)
    shrinker = _HistoryShrinker(max_argument_bytes, max_result_bytes, clipper)
    messages = list(messages)
    for index, message in enumerate(messages):
        _check_form(message, index)
        if index < len(messages) - keep_last:
            messages[index] = shrinker.message(message)
    return messages


class _HistoryShrinker:
    def __init__(self, max_argument_bytes: int, max_result_bytes: int, clipper: Clipper) -> None:
        self._max_argument_bytes = max_argument_bytes
        self._max_result_bytes = max_result_bytes
        self._clipper = clipper

    def message(self, message: Any) -> Any:
        role = _get(message, "role")
        if role is None:
            return self._item(message)
        if role in ("tool", "function"):
            return _update(message, "content", partial(self._result, _call_id(message)))
        message = _update(message, "content", partial(_each, self._item))
        message = _update(message, "function_call", self._function)
        return _update(
            message, "tool_calls", partial(_each, lambda call: _update(call, "function", self._function))
        )

    def _item(self, item: Any) -> Any:
        """One of OpenAI's response items, or one of Anthropic's blocks."""
        kind = str(_get(item, "type"))
        if kind in _CALLS:
            item = _update(item, _CALLS[kind], self._arguments)
        if kind in _BUILT_IN_CALLS:
            item = self._shrink_at(_BUILT_IN_CALLS[kind], item)
        if kind in _RESULTS or kind.endswith("_call_output"):
            item = _update(item, _RESULTS.get(kind, "output"), partial(self._result, _call_id(item)))
        return item

    def _shrink_at(self, keys: Sequence[str], value: Any) -> Any:
        if keys:
            return _update(value, keys[0], partial(self._shrink_at, keys[1:]))
        return self._value(value)

    def _function(self, function: Any) -> Any:
        return _update(function, "arguments", self._arguments)

    def _arguments(self, arguments: Any) -> Any:
        if isinstance(arguments, str):
            return shrink_arguments(arguments, max_bytes=self._max_argument_bytes)
        return self._value(arguments)

    def _value(self, arguments: Any) -> Any:
        with suppress(orjson.JSONEncodeError):  # the quick way to tell that most need nothing
            if len(orjson.dumps(arguments)) <= self._max_argument_bytes:
                return arguments
        return shrink_json(arguments, max_bytes=self._max_argument_bytes)

    def _result(self, call_id: str, output: Any) -> Any:
        clip = partial(self._clip, call_id, self._max_result_bytes)
        if isinstance(output, str):
            return clip(output)
        if not isinstance(output, list | tuple):  # a screenshot
            return output
        streams = [stream for part in output for key in _STREAMS if (stream := _get(part, key))]
        if not is_within("".join(streams), self._max_result_bytes):
            share = partial(
                self._clip, call_id, max(MIN_RESULT_BYTES, self._max_result_bytes // len(streams))
            )
            for key in _STREAMS:
                output = _each(partial(_update, key=key, change=share), output)
        places = [index for index, part in enumerate(output) if _get(part, "type") in _TEXT_PARTS]
        texts = [_get(output[index], "text") for index in places]
        if is_within("".join(texts), self._max_result_bytes):
            return output
        # The text parts become one. It is the last of them that carries a cache's breakpoint.
        parts = list(output)
        parts[places[-1]] = _update(parts[places[-1]], "text", lambda _: clip("\n".join(texts)))
        merged = set(places[:-1])
        return [part for index, part in enumerate(parts) if index not in merged]

    def _clip(self, call_id: str, max_bytes: int, text: str) -> str:
        """Both ends of a text. There are hundreds at each turn, all read already, so none is analysed."""
        if not (notice := _NOTICE.match(text)) or is_within(text, max_bytes):
            return self._clipper.clip_text(text, max_bytes=max_bytes, keep="ends", call_id=call_id)
        # A second notice would lead only to this preview, and the first leads to the original.
        first, rest = (part.encode(errors="replace") for part in (notice[0], text[notice.end() :]))
        return (first + PlainText(rest, "ends").cut(max_bytes - len(first)).text).decode()


def _check_form(message: Any, index: int) -> None:
    """Raise for another API's message, which would otherwise pass at its full size."""
    kind, content = _get(message, "type"), _get(message, "content")
    if _get(message, "role") is None:
        is_known = kind not in (None, *_LANGCHAIN_TYPES) or (
            isinstance(message, Mapping) and [*message] == ["id"]
        )
    else:
        blocks = content if isinstance(content, list) else ()
        is_known = _get(message, "parts") is None and all(
            "-" not in str(_get(block, "type") or "-") for block in blocks
        )
    if not is_known:
        raise TypeError(
            f"messages[{index}] is no chat message or response item of OpenAI's, and no Anthropic message. "
            "For other forms, use Clipper.clip_text on each output, and shrink_json on arguments."
        )


def _call_id(holder: Any) -> str:
    ids = (_get(holder, key) for key in ("tool_call_id", "call_id", "tool_use_id", "id"))
    return str(next(filter(None, ids), ""))


def _get(holder: Any, key: str) -> Any:
    return holder.get(key) if isinstance(holder, dict | Mapping) else getattr(holder, key, None)


def _update(holder: Any, key: str, change: Callable[[Any], Any]) -> Any:
    """A copy with the value at `key` changed, or `holder` itself if there is none or it stays."""
    old = _get(holder, key)
    if old is None or (new := change(old)) is old:
        return holder
    return {**holder, key: new} if isinstance(holder, Mapping) else holder.model_copy(update={key: new})


def _each(change: Callable[[Any], Any], items: Any) -> Any:
    if not isinstance(items, list | tuple):
        return items
    changed = [change(item) for item in items]
    return items if all(new is old for new, old in zip(changed, items, strict=True)) else changed
