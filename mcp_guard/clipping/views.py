"""The two views of a tool result, each of which has the cap to itself, and the original that is kept.

One view is all that a client makes text of in `content`, and the other is `structuredContent` as
compact JSON. Media blocks cost nothing. A result of the wrong shape is read as text, so that no
shape escapes the cap.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, OBJECT, STRING, Members, Raw

FREE_FRAMING_BYTES = 512
"""The framing of a few blocks is not counted, so that a text of just the cap's size passes."""

_FRAMING_BYTES = len('{"type":"text","text":""},')
_TEXT_TYPE = Raw(b'"text"')


class Span(NamedTuple):
    """Where one block's text lies in `Original.text`."""

    number: int
    """The block's place in the server's `content`, from 1. Media blocks count, but have no span."""
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Original:
    """What is kept of a clipped result, for the retrieval tool to read."""

    text: bytes
    """All that counted against the cap in `content`, joined by newlines. Valid UTF-8."""
    spans: tuple[Span, ...]
    structured: bytes | None
    """`structuredContent` as compact JSON."""
    text_was_clipped: bool
    max_reply_bytes: int
    """The cap of the tool that gave the result, which each retrieval obeys too."""


@dataclass(slots=True, eq=False)
class Block:
    fields: Members
    text: bytes | None = None
    """None for a block that costs nothing against the cap."""
    resource: Members | None = None
    is_link: bool = False
    """A link's text is its JSON. It is kept whole or left out."""

    @property
    def holder(self) -> Members:
        """The object that holds the block's text or data."""
        return self.fields if self.resource is None else self.resource

    @property
    def data(self) -> Raw | None:
        """The base64 of a media block."""
        return None if self.text is not None else self.holder.get("data", self.holder.get("blob"))

    @property
    def framing(self) -> int:
        """What a block with text costs beside it."""
        if self.resource is None:
            return 0 if self.is_link else _FRAMING_BYTES
        return _FRAMING_BYTES + len(self.resource.get("uri", b""))

    def with_text(self, text: bytes) -> "Block":
        holder = {**self.holder, "text": Raw(codec.quote(text))}
        return Block(holder, text) if self.resource is None else Block(self.fields, text, holder)

    def to_json(self) -> object:
        return self.fields if self.resource is None else {**self.fields, "resource": self.resource}


def text_block(text: bytes) -> Block:
    return Block({"type": _TEXT_TYPE}).with_text(text)


def texts_of(blocks: Iterable[Block]) -> list[bytes]:
    return [block.text for block in blocks if block.text is not None]


def content_bytes(blocks: list[Block]) -> int:
    """The size of the `content` view."""
    framing = sum(block.framing for block in blocks if block.text is not None)
    return sum(map(len, texts_of(blocks))) + max(0, framing - FREE_FRAMING_BYTES)


def text_of(value: Raw) -> bytes:
    """A string's text, or the JSON of what stands where a string belongs."""
    return codec.unquote(value) if codec.kind(value) == STRING else codec.compact(value)


def has_views(result: Members) -> bool:
    return "content" in result or "structuredContent" in result


class ResultView:
    def __init__(self, result: object, *, structure_is_free: bool = False) -> None:
        """`result` is `Members`, or whatever else the server put there."""
        if isinstance(result, dict) and has_views(result):
            self.fields: Members = result
            self.blocks = _read_blocks(result.get("content"))
        else:
            kept = ("resultType", "isError")
            self.fields = (
                {key: result[key] for key in kept if key in result} if isinstance(result, dict) else {}
            )
            self.blocks = [_as_text(codec.raw(result))]
        self.media_data = [data for block in self.blocks if (data := block.data) is not None]
        """As the server sent it."""
        self.text_bytes = content_bytes(self.blocks)
        structure = None if structure_is_free else self.fields.get("structuredContent")
        self.structure = b"" if structure is None else codec.compact(structure)
        """Empty if there is none for the model to read."""

    @property
    def size(self) -> int:
        return max(self.text_bytes, len(self.structure))

    @property
    def is_error(self) -> bool:
        return codec.get(self.fields, "isError") is True

    @cached_property
    def text(self) -> bytes:
        """The text of all blocks, joined by newlines."""
        return b"\n".join(texts_of(self.blocks))

    def replace_blocks(self, blocks: list[Block]) -> None:
        self.blocks, self.text_bytes = blocks, content_bytes(blocks)

    def to_json(self) -> dict[str, object]:
        return {**self.fields, "content": [block.to_json() for block in self.blocks]}

    def original(self, cap: int) -> Original:
        numbers = (number for number, block in enumerate(self.blocks, 1) if block.text is not None)
        starts = list(accumulate((len(text) + 1 for text in texts_of(self.blocks)), initial=0))
        spans = map(Span._make, zip(numbers, starts, (start - 1 for start in starts[1:]), strict=False))
        return Original(self.text, tuple(spans), self.structure or None, self.reads_as_text(cap), cap)

    def reads_as_text(self, cap: int) -> bool:
        """Whether a retrieval that names no part reads the text, and not the structure."""
        return self.text_bytes > cap or len(self.structure) <= cap


def _read_blocks(content: Raw | None) -> list[Block]:
    if content is None or content == Raw(b"null"):
        return []
    if codec.kind(content) != ARRAY:
        return [_as_text(content)]
    try:
        return [_read_block(fields) for fields in codec.objects(content)]
    except codec.UNREADABLE:
        items = codec.items(content)
        return [
            _read_block(codec.members(item)) if codec.kind(item) == OBJECT else _as_text(item)
            for item in items
        ]


def _read_block(fields: Members) -> Block:
    block_type = "text" if fields.get("type") == _TEXT_TYPE else codec.get(fields, "type")
    if block_type == "text" and "text" in fields:
        return Block(fields, text_of(fields["text"]))
    if block_type == "resource_link":
        return Block(fields, codec.compact(codec.dumps(fields)), is_link=True)
    if block_type == "resource":
        resource = codec.get_members(fields, "resource")
        if "blob" in resource and bytes(resource.get("text", b"null"))[:4] in (b"null", b'""'):
            return Block(fields, None, resource)
        if "text" in resource:
            return Block(fields, text_of(resource["text"]), resource)
    elif isinstance(block_type, str) and block_type != "text":
        return Block(fields)
    return _as_text(codec.raw(fields))


def _as_text(value: Raw) -> Block:
    text = text_of(value)
    return (
        Block({"type": _TEXT_TYPE, "text": value}, text) if codec.kind(value) == STRING else text_block(text)
    )
