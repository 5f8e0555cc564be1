"""Fit the text of `content` into a budget. Blocks that hold no text are never touched."""

from collections.abc import Callable
from dataclasses import dataclass

from mcp_guard.policy.notice import Loss, resume_json
from mcp_guard.policy.text import LEAST_PREVIEW_BYTES, Preview
from mcp_guard.policy.views import Block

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
    room = budget - (0 if status is None else sizes[status])
    offset = 0
    for first_cut in sizes:
        if sizes[first_cut] > room:
            break
        room -= sizes[first_cut]
        offset += sizes[first_cut] + 1

    dropped = {index for index in sizes if index > first_cut and index != status}
    dropped_bytes = sum(sizes[index] for index in dropped)
    if room < LEAST_PREVIEW_BYTES:
        dropped.add(first_cut)
        loss = Loss(dropped_bytes + sizes[first_cut], {"offset": offset}, None, len(dropped))
        return CutContent([block for index, block in enumerate(blocks) if index not in dropped], loss, None)

    preview = cut(blocks[first_cut], room)
    kept = [block for index, block in enumerate(blocks) if index not in dropped]
    is_last = first_cut == len(kept) - 1
    kept[first_cut] = blocks[first_cut].with_text(preview.before_notice if is_last else preview.text)

    resume: dict[str, object] = {"offset": offset + preview.prefix_bytes}
    dropped_from = None
    # A small JSON block is one record of many, and is better read again with those that follow it.
    if preview.shrunk is not None and not (dropped and sizes[first_cut] <= _RECORD_BYTES):
        resume = resume_json(preview.shrunk.cuts, offset, first_cut + 1 if len(sizes) > 1 else None)
        dropped_from = offset + sizes[first_cut] + 1
    loss = Loss(preview.cut_bytes + dropped_bytes, resume, preview.shrunk, len(dropped), dropped_from)
    return CutContent(kept, loss, preview)
