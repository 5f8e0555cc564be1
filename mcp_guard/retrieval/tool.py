"""The retrieval tool: its entry in tools/list, and the answer to one call."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from mcp_guard.clients.limits import NO_LIMITS, ClientLimits
from mcp_guard.retrieval import GONE, RetrievalError
from mcp_guard.retrieval.query import DEFAULT_LIMIT, Query, parse_query
from mcp_guard.retrieval.readers.choice import choose_part, follow_path, parts_for_jq
from mcp_guard.retrieval.readers.part import Page, find_range, read_page
from mcp_guard.retrieval.stores import Record, Store, is_id
from mcp_guard.wire import codec
from mcp_guard.wire.text import utf8_floor

_STATUS_BYTES = 256
"""Kept free under the cap for a reply's last line."""
_UNDER_THE_LIMIT = 0.95
"""A page that its client would cut is read again, this much shorter than should just fit."""

_DESCRIPTION = (
    "Read any part of a result that mcp-guard clipped, without running its tool again. "
    "Prefer grep, jq or a range to reading it all."
)
# One plain type each, as the strict modes of model APIs refuse unions.
_ARGUMENTS = {
    "id": ("string", "From the notice"),
    "offset": ("integer", "Byte to start at"),
    "line": ("integer", "Or line to start at; -1 is the last"),
    "end_line": ("integer", "Last line to show"),
    "section": ("string", "A function, heading or file, by name"),
    "limit": ("integer", f"Most bytes (default {DEFAULT_LIMIT})"),
    "grep": ("string", "RE2 regex; (?i) ignores case"),
    "context": ("integer", "Lines around each match"),
    "jq": (
        "string",
        "jq filter. A table is a list of objects, other text a list of lines; [inputs] gathers JSON Lines",
    ),
    "part": ("string", "Usually left out: text, structured, a block number, or a string's path (.stdout)"),
}


class Answer(NamedTuple):
    result: dict[str, object]
    id: str = ""
    source: str = ""
    """What was read, as the reply names it: `text`, `structured`, `block 2`, `.stdout`, `jq on text`."""
    page: Page | None = None
    """None if the call failed."""


def definition(name: str) -> dict[str, object]:
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in _ARGUMENTS.items()}
    return {
        "name": name,
        "description": _DESCRIPTION,
        "inputSchema": {"type": "object", "properties": properties, "required": ["id"]},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }


def answer(
    store: Store, scope: str, arguments: bytes, default_cap: int, client: ClientLimits = NO_LIMITS
) -> Answer:
    """Answer one call. It blocks, but never holds the GIL for long."""
    cap = default_cap
    try:
        query = parse_query(arguments)
        if not is_id(query.id):
            raise RetrievalError(GONE)
        record = Record(partial(store.fetch, scope + query.id))
        cap = record.max_reply_bytes
        limit = min(query.limit, cap - _STATUS_BYTES)
        while True:
            source, page = _read_one_version(record, query._replace(limit=limit))
            texts = _texts(source, page, query, client)
            load = client.load([text.encode() for text in texts])
            if load <= 1:
                break
            limit = int(min(limit, len(page.data.encode())) / load * _UNDER_THE_LIMIT)
    except RetrievalError as error:
        return Answer(_error(str(error), cap))
    except OSError as error:
        return Answer(
            _error(
                f"The store cannot be read right now ({error}). Try again shortly. "
                "Do not repeat a state-changing action just to see its output.",
                cap,
            )
        )
    result: dict[str, object] = {
        "content": [{"type": "text", "text": text} for text in texts],
        "_meta": {"mcp-guard/page": {"next_offset": page.next_offset, "total_bytes": page.total_bytes}},
    }
    return Answer(result, query.id, source, page)


def _texts(source: str, page: Page, query: Query, client: ClientLimits) -> list[str]:
    """The data, and then the status line. Model APIs refuse an empty text block."""
    texts = [text for text in (page.data, _status(source, page, query)) if text]
    return ["\n".join(texts)] if client.parses_first_block else texts


def _read_one_version(record: Record, query: Query) -> tuple[str, Page]:
    try:
        return _read_with_jq(record, query) if query.jq else _read_text(record, query)
    finally:
        if record.was_replaced():  # then neither the page nor the error is true of either version
            raise RetrievalError(
                "A newer output of the same task took this id while it was read. Repeat this call."
            )


def _read_text(record: Record, query: Query) -> tuple[str, Page]:
    source, part = (
        follow_path(record, query.part, query.path)
        if query.path is not None
        else choose_part(record, query.part)
    )
    start, end = find_range(part, query.offset, query.line, query.end_line)
    note = ""
    if query.section is not None:
        from mcp_guard.retrieval.readers.sections import find_section

        section = find_section(codec.join(part.pieces()), query.section)
        start, end, note = max(start, section.start), min(end, section.end), f"{section.note}, "
        if end <= start:
            raise RetrievalError(f'That range is not in the {section.note}. Give "section" alone.')
    if query.grep is None:
        page = read_page(part, start, end, query.limit, whole_lines=query.has_an_end or bool(query.line))
    else:
        from mcp_guard.retrieval.readers.grep import grep

        page = grep(part.up_to(end), query.grep, start, query.limit, query.context)
    return source, page._replace(summary=note + page.summary, total_bytes=part.size)


def _read_with_jq(record: Record, query: Query) -> tuple[str, Page]:
    from mcp_guard.retrieval.readers.jq_runner import NotJson, run_jq

    parts = (
        [follow_path(record, query.part, query.path)]
        if query.path is not None
        else parts_for_jq(record, query.part)
    )
    *likely, (last_source, last) = parts
    for source, part in likely:
        with suppress(NotJson):
            return f"jq on {source}", run_jq(part, query, or_lines=False)
    return f"jq on {last_source}", run_jq(last, query, or_lines=True)


def _status(source: str, page: Page, query: Query) -> str:
    if page.next_offset is None:
        return f"[{source}: {page.summary}. End{' of the range' * query.has_an_end}.]"
    instead = "" if query.line is None else ' in place of "line"'
    return f'[{source}: {page.summary}. For more, repeat with "offset":{page.next_offset}{instead}]'


def _error(message: str, cap: int) -> dict[str, object]:
    text = message.encode()
    return {"content": [{"type": "text", "text": text[: utf8_floor(text, cap)].decode()}], "isError": True}
