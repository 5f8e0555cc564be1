"""Clip a tool result. Pure: the same result, call and id give the same bytes.

Only a view that is over the cap is cut to the preview. `content` always gets the notice, and
makes room for it. Each view's notice names the call that goes on from where that view stops.
"""

from dataclasses import replace

from mcp_guard.policy import sentences
from mcp_guard.policy.call import Call, Clipped
from mcp_guard.policy.content import CutContent, cut_content
from mcp_guard.policy.notice import Loss, Retrieval
from mcp_guard.policy.output_schemas import NOTICE_OVERHEAD_BYTES
from mcp_guard.policy.resume import in_structure
from mcp_guard.policy.structured import CutStructure, StructureCutter
from mcp_guard.policy.text import Preview, TextCutter, opens_as_json
from mcp_guard.policy.views import Block, ResultView, text_block
from mcp_guard.policy.writeback import Fingerprint, fingerprints
from mcp_guard.wire import codec
from mcp_guard.wire.codec import Raw

CLIPPED_KEY = "mcp-guard/clipped"
SHRUNK_KEY = "mcp-guard/shrunk"


def clip(view: ResultView, call: Call, retrieval: Retrieval | None) -> Clipped:
    """For a result whose size is over `call.fitting_bytes`."""
    cap, preview = call.limits.max_tool_result_bytes, call.limits.preview
    text_fits = view.text_bytes <= call.fitting_bytes
    room = call.notice_room(
        with_shape=text_fits or any(opens_as_json(block.text or b"") for block in view.blocks)
    )

    cutter = None
    if len(view.lean) > call.fitting_bytes:
        budget = preview - call.notice_room(with_shape=True) - NOTICE_OVERHEAD_BYTES
        cutter = StructureCutter(view.lean, budget, call.tool.output.required)
    content = None if text_fits else _cut_text(view, call, preview - room, cutter)
    structure = cutter.cut(content.loss if content else None) if cutter else None
    fields, structured_bytes = _with_structure(view, call, retrieval, structure)
    dropped = structure is not None and "structuredContent" not in fields
    if dropped:
        structure = CutStructure(b"", Loss(len(view.lean), in_structure(view.lean)))

    def notice_for(loss: Loss, subject: str) -> bytes:
        flagged = dropped and codec.get(view.fields, "isError") is not True
        return replace(call.notice(loss, retrieval), subject=subject, flagged_as_error=flagged).text(room)

    notice = b""
    if content is None and structure is not None:
        notice = notice_for(structure.loss, "Its structuredContent")
        if view.text_bytes + len(notice) > cap:
            content = _cut_text(view, call, cap - room, None)
    if content is not None:
        loss = content.loss
        if view.text_bytes <= cap and "part" not in loss.resume:  # the default part would be the structure
            loss = replace(loss, resume={"part": "text", **loss.resume})
        notice = notice_for(loss, "This result")

    blocks = content.blocks if content else view.blocks
    text_bytes = sum(len(block.text or b"") for block in blocks)
    report = {
        "id": retrieval.id if retrieval else None,
        "original_bytes": view.text_bytes if content else len(view.lean),
        "shown_bytes": text_bytes if content or not structure else len(structure.json),
    }
    result = _finish(fields, [*blocks, text_block(notice)], view, call, {CLIPPED_KEY: report})
    return Clipped(result, max(text_bytes + len(notice), structured_bytes), _previews(content, structure))


def tell_of_shrunk_arguments(view: ResultView, call: Call) -> Clipped:
    """For a result that fits, with room to say in both views that the arguments did not."""
    fields, structured_bytes = _with_structure(view, call, None, None)
    notice = sentences.arguments_shrunk(call.argument_cuts)
    result = _finish(fields, [*view.blocks, text_block(notice)], view, call, {})
    return Clipped(result, max(view.text_bytes + len(notice), structured_bytes))


def _cut_text(view: ResultView, call: Call, budget: int, structure: StructureCutter | None) -> CutContent:
    def cut(block: Block, room: int) -> Preview:
        text = block.text or b""
        cutter = TextCutter(text, call.limits.keep)
        return structure.cut_text(text, cutter, room) if structure else cutter.cut(room)

    return cut_content(view.blocks, budget, cut)


def _with_structure(
    view: ResultView, call: Call, retrieval: Retrieval | None, structure: CutStructure | None
) -> tuple[dict[str, object], int]:
    """The result's fields with the structured view finished, and that view's size."""
    fields: dict[str, object] = dict(view.fields)
    if structure is not None:
        room = call.notice_room(with_shape=True)
        lean, notice = structure.json, call.notice(structure.loss, retrieval).text(room, _quoted_size)
    elif call.argument_cuts and view.lean not in (b"", b"null"):
        lean, notice = view.lean, sentences.arguments_shrunk(call.argument_cuts)
    else:
        return fields, len(view.lean)

    noted = call.tool.output.with_notice(lean, notice)
    whole = view.with_media(noted)
    if structure is None or call.tool.output.accepts(whole):
        return {**fields, "structuredContent": Raw(whole)}, len(noted)
    # Strict clients throw on a structure that breaks the schema, and accept its absence only in an error.
    del fields["structuredContent"]
    return {**fields, "isError": True}, 0


def _finish(
    fields: dict[str, object], blocks: list[Block], view: ResultView, call: Call, meta: dict[str, object]
) -> dict[str, object]:
    if call.argument_cuts:
        meta[SHRUNK_KEY] = {"cut_bytes": sum(cut.lost_bytes for cut in call.argument_cuts)}
    meta = {**codec.get_members(view.fields, "_meta"), **meta}
    return {**fields, "content": [block.to_json() for block in blocks], "_meta": meta}


def _previews(content: CutContent | None, structure: CutStructure | None) -> list[Fingerprint]:
    found = []
    if content is not None and (preview := content.preview) is not None:
        found += fingerprints(preview.text, preview.cut_bytes, preview.shrunk, preview.unseen)
    if content is not None and len(texts := [block.text for block in content.blocks if block.text]) > 1:
        found += fingerprints(b"\n".join(texts), content.loss.cut_bytes, None)
    if structure is not None and (content is None or structure.loss is not content.loss):
        found += fingerprints(structure.json, structure.loss.cut_bytes, structure.loss.shrunk)
    return found


def _quoted_size(text: bytes) -> int:
    return len(codec.quote(text)) - 2
