"""The two views of a tool result, each of which has the cap to itself.

One is all the text of `content`, and the other is `structuredContent` as compact JSON. Media cost
nothing in either. A result of the wrong shape is read as text, so that no shape escapes the cap.
"""

from dataclasses import dataclass
from itertools import accumulate

from mcp_guard.policy.original import Original, Span
from mcp_guard.wire import codec
from mcp_guard.wire.codec import ARRAY, OBJECT, STRING, Members, Raw

_TEXT_TYPE = Raw(b'"text"')
_LEAST_MEDIA_BYTES = 16


@dataclass(slots=True)
class Block:
    fields: Members
    text: bytes | None = None
    """None for a block that costs nothing against the cap."""
    resource: Members | None = None

    @property
    def holder(self) -> Members:
        """The object that holds the block's text or data."""
        return self.fields if self.resource is None else self.resource

    def with_text(self, text: bytes) -> "Block":
        holder = {**self.holder, "text": Raw(codec.quote(text))}
        return Block(holder, text) if self.resource is None else Block(self.fields, text, holder)

    def to_json(self) -> object:
        return self.fields if self.resource is None else {**self.fields, "resource": self.resource}


def text_block(text: bytes) -> Block:
    return Block({"type": _TEXT_TYPE}).with_text(text)


def text_of(value: Raw) -> bytes:
    """A string's text, or the JSON of what stands where a string belongs."""
    return codec.unquote(value) if codec.kind(value) == STRING else codec.compact(value)


def stand_in(number: int) -> bytes:
    """The inside of a short string that takes a long one's place. Compact JSON never has its escape."""
    return rb"\u00FF%d" % number


def has_views(result: Members) -> bool:
    return "content" in result or "structuredContent" in result


class ResultView:
    def __init__(self, result: object, blocks: list[Members] | None = None) -> None:
        """`result` is `Members`, or whatever else the server put there. `blocks` is its content, if known."""
        if isinstance(result, dict) and has_views(result):
            self.fields: Members = result
            self.blocks = [*map(_read_block, blocks)] if blocks else _read_blocks(result.get("content"))
        else:
            kept = ("resultType", "isError")
            self.fields = (
                {key: result[key] for key in kept if key in result} if isinstance(result, dict) else {}
            )
            self.blocks = [_as_text(codec.raw(result))]
        self.text_bytes = sum(len(block.text) for block in self.blocks if block.text is not None)

        structured = self.fields.get("structuredContent")
        self.structured = None if structured is None else codec.compact(structured)
        self._media: dict[bytes, bytes] = {}
        self.lean = self._without_media(self.structured or b"")
        """`structured`, with a stand-in for each string that repeats a media block's data."""

    @property
    def size(self) -> int:
        return max(self.text_bytes, len(self.lean))

    def to_json(self) -> dict[str, object]:
        return {**self.fields, "content": [block.to_json() for block in self.blocks]}

    def with_media(self, lean: bytes) -> bytes:
        return _swap_strings(lean, self._media) if self._media else lean

    def original(self, cap: int) -> Original:
        texts = {number: block.text for number, block in enumerate(self.blocks, 1) if block.text is not None}
        starts = list(accumulate((len(text) + 1 for text in texts.values()), initial=0))
        spans = map(Span._make, zip(texts, starts, (start - 1 for start in starts[1:]), strict=False))
        clipped = self.text_bytes > cap or len(self.lean) <= cap
        return Original(b"\n".join(texts.values()), tuple(spans), self.structured, clipped, cap)

    def _without_media(self, structured: bytes) -> bytes:
        if not structured:
            return structured
        holders = [block.holder for block in self.blocks if block.text is None]
        found = [holder[key] for holder in holders for key in ("data", "blob") if key in holder]
        data = [text_of(value) for value in found if len(value) > _LEAST_MEDIA_BYTES]
        self._media = {stand_in(number): item for number, item in enumerate(data, 1)}
        return (
            _swap_strings(structured, {item: key for key, item in self._media.items()})
            if data
            else structured
        )


def _swap_strings(document: bytes, swaps: dict[bytes, bytes]) -> bytes:
    """Replace whole string values that hold no quote, as base64 does not."""
    pieces = document.split(b'"')
    sizes = {len(old) for old in swaps}
    for index in range(1, len(pieces) - 1):
        if len(pieces[index]) in sizes and not pieces[index - 1].endswith(b"\\"):
            is_key = pieces[index + 1].startswith(b":")
            pieces[index] = pieces[index] if is_key else swaps.get(pieces[index], pieces[index])
    return b'"'.join(pieces)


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
