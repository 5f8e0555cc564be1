"""The retrieval tool: its entry in tools/list, and the answer to one call."""

from functools import partial

from mcp_guard.retrieval.errors import GONE, RetrievalError
from mcp_guard.retrieval.query import DEFAULT_LIMIT, Query, parse_query
from mcp_guard.retrieval.readers.choice import choose_part, parts_for_jq
from mcp_guard.retrieval.readers.ranges import Page, find_start, read_range
from mcp_guard.retrieval.stores.layout import Record
from mcp_guard.retrieval.stores.store import Store, is_id
from mcp_guard.wire.text import utf8_floor

_STATUS_BYTES = 256
"""Kept free under the cap for a reply's last line."""

_DESCRIPTION = (
    "Read any part of a tool result that mcp-guard clipped, by the id in its notice, without running the "
    "tool again. Search it with grep, query JSON with jq, or read on from an offset or a line. "
    "Prefer grep or jq to reading it all."
)
# One plain type each, as the strict modes of model APIs refuse unions.
_ARGUMENTS = {
    "id": ("string", "From the notice"),
    "offset": ("integer", "Byte to start at; negative counts from the end"),
    "line": ("integer", "Line to start at, in place of offset; -1 is the last"),
    "limit": ("integer", f"Most bytes to return (default {DEFAULT_LIMIT})"),
    "grep": ("string", "RE2 regular expression; (?i) ignores case"),
    "context": ("integer", "Lines around each grep match"),
    "jq": ("string", "jq filter, run on each JSON value; [inputs] gathers JSON Lines"),
    "part": ("string", '"text", "structured" or a block number; usually left out'),
}


def definition(name: str) -> dict[str, object]:
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in _ARGUMENTS.items()}
    return {
        "name": name,
        "description": _DESCRIPTION,
        "inputSchema": {"type": "object", "properties": properties, "required": ["id"]},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }


def read(store: Store, scope: str, arguments: bytes, default_cap: int) -> dict[str, object]:
    """The result of one call. It blocks, but never holds the GIL for long."""
    cap = default_cap
    try:
        query = parse_query(arguments)
        if not is_id(query.id):
            raise RetrievalError(GONE)
        record = Record(partial(store.fetch, scope + query.id))
        cap = record.max_reply_bytes
        query = query._replace(limit=min(query.limit, cap - _STATUS_BYTES))
        source, page = _read_one_version(record, query)
    except RetrievalError as refusal:
        return _error(str(refusal), cap)
    except OSError as error:
        return _error(
            f"The store cannot be read right now ({error}). Try again shortly. "
            "Do not repeat a state-changing action just to see its output.",
            cap,
        )
    # Model APIs refuse an empty text block.
    texts = [text for text in (page.data, _status(source, page, query)) if text]
    return {
        "content": [{"type": "text", "text": text} for text in texts],
        "_meta": {"mcp-guard/page": {"next_offset": page.next_offset, "total_bytes": page.total_bytes}},
    }


def _read_one_version(record: Record, query: Query) -> tuple[str, Page]:
    try:
        return _read_with_jq(record, query) if query.jq else _read_text(record, query)
    finally:
        if record.was_replaced():  # then neither the page nor the error is true of either version
            raise RetrievalError(
                "A newer output of the same task took this id while it was read. Repeat this call."
            )


def _read_text(record: Record, query: Query) -> tuple[str, Page]:
    source, part = choose_part(record, query.part)
    start = find_start(part, query.offset, query.line)
    if query.grep is None:
        return source, read_range(part, start, query.limit, whole_lines=query.line is not None)
    from mcp_guard.retrieval.readers.grep import grep

    return source, grep(part, query.grep, start, query.limit, query.context)


def _read_with_jq(record: Record, query: Query) -> tuple[str, Page]:
    from mcp_guard.retrieval.readers.jq_runner import NotJson, run_jq

    refusals = []
    for source, part in parts_for_jq(record, query.part):
        try:
            page = run_jq(part, query)
        except NotJson as refusal:
            refusals.append(refusal)
        else:
            return f"jq on {source}", page if page.total_bytes else page._replace(summary="no output")
    raise refusals[0]


def _status(source: str, page: Page, query: Query) -> str:
    if page.next_offset is None:
        return f"[{source}: {page.summary}. End.]"
    instead = "" if query.line is None else ' in place of "line"'
    return f'[{source}: {page.summary}. For more, repeat with "offset":{page.next_offset}{instead}]'


def _error(message: str, cap: int) -> dict[str, object]:
    text = message.encode()
    return {"content": [{"type": "text", "text": text[: utf8_floor(text, cap)].decode()}], "isError": True}
