"""A store with the retrieval tool in front of it."""

import json

from mcp_guard.clipping.views import Original, Span
from mcp_guard.retrieval.stores import new_id
from mcp_guard.retrieval.tool import answer

CAP = 131_072


def original(*blocks, structured=None, text_was_clipped=True, cap=CAP):
    """A block that is None stands for an image."""
    texts, spans, start = [], [], 0
    for number, block in enumerate(blocks, 1):
        if block is not None:
            texts.append(block.encode())
            spans.append(Span(number, start, start + len(texts[-1])))
            start += len(texts[-1]) + 1
    return Original(
        b"\n".join(texts), tuple(spans), structured and structured.encode(), text_was_clipped, cap
    )


class Reply:
    def __init__(self, result):
        self.result = result
        self.texts = [block["text"] for block in result["content"]]
        self.size = sum(len(text.encode()) for text in self.texts)
        self.status = self.texts[-1]

    @property
    def error(self):
        assert self.result["isError"] is True, self.result
        return self.status

    @property
    def page(self):
        assert "isError" not in self.result, self.status
        return self.result["_meta"]["mcp-guard/page"]

    @property
    def data(self):
        assert self.page
        return "".join(self.texts[:-1])


def pages(ask, **arguments):
    offset = 0
    while offset is not None:
        reply = ask(offset=offset, **arguments)
        yield reply
        assert reply.page["next_offset"] is None or reply.page["next_offset"] > offset
        offset = reply.page["next_offset"]


class Originals:
    def __init__(self, store):
        self.store = store

    def keep(self, *blocks, **fields):
        """Store a result, and return a function that calls the tool on it."""
        kept_id = new_id()
        assert self.store.put(kept_id, original(*blocks, **fields))
        return lambda **arguments: self.ask(id=kept_id, **arguments)

    def ask(self, scope="", **arguments):
        return Reply(answer(self.store, scope, json.dumps(arguments).encode(), CAP).result)
