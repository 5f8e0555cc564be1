"""Fit the text of `content` into a budget. Blocks that hold no text are never touched."""

from collections.abc import Callable
from dataclasses import dataclass

from mcp_guard.policy.marks import mark
from mcp_guard.policy.notice import Loss
from mcp_guard.policy.resume import Resume
from mcp_guard.policy.text import LEAST_PREVIEW_BYTES, Preview
from mcp_guard.policy.views import Block, text_block

_STATUS_LINE_BYTES = 512
_RECORD_BYTES = 2048


@dataclass(frozen=True, slots=True)
class CutContent:
    blocks: list[Block]
    loss: Loss
    preview: Preview | None
    """Of the one block that was cut, unless there was no room left for any of it."""


def cut_content(blocks: list[Block], budget: int, cut: Callable[[Block, int], Preview]) -> CutContent:
    """Whole blocks until one does not fit, `cut` of that one, and a short last one.

    The blocks' text is over `budget`, and the notice will follow them.
    """
    sizes = {index: len(block.text) for index, block in enumerate(blocks) if block.text is not None}
    last = max(sizes)
    status = last if sizes[last] <= min(_STATUS_LINE_BYTES, budget // 4) else None
    room = budget - (0 if status is None else sizes[status] + len(mark(sum(sizes.values()))))
    offset = 0
    for first_cut in sizes:
        if sizes[first_cut] > room:
            break
        room -= sizes[first_cut]
        offset += sizes[first_cut] + 1

    preview = cut(blocks[first_cut], room) if room >= LEAST_PREVIEW_BYTES else None
    first_dropped = first_cut if preview is None else first_cut + 1
    dropped = {index for index in sizes if index >= first_dropped and index != status}
    dropped_bytes = sum(sizes[index] for index in dropped)
    kept = [block for index, block in enumerate(blocks) if index not in dropped]
    if preview is not None:
        is_last = first_cut == len(kept) - 1
        kept[first_cut] = blocks[first_cut].with_text(preview.before_notice if is_last else preview.text)
    if dropped and status is not None and not (preview and preview.ends_in_mark):
        kept.insert(status - len(dropped), text_block(mark(dropped_bytes)))

    if preview is None:
        return CutContent(kept, Loss(dropped_bytes, {"offset": offset}, None, len(dropped)), None)
    # A small JSON block is one record of many, and is better read again with those that follow it.
    is_record = preview.shrunk is not None and dropped and sizes[first_cut] <= _RECORD_BYTES
    resume: Resume = (
        {"offset": offset} if is_record else preview.resume(offset, first_cut + 1 if len(sizes) > 1 else None)
    )
    also: Resume | None = {"offset": offset + sizes[first_cut] + 1} if dropped and "jq" in resume else None
    loss = Loss(preview.cut_bytes + dropped_bytes, resume, preview.shrunk, len(dropped), also)
    return CutContent(kept, loss, preview)
