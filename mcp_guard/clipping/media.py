"""Fit media to a client that would refuse them. Anywhere else they pass byte for byte.

An image is scaled down just enough, and a line after it gives its original size. What cannot be
fitted is replaced by a line that says what it was. Pillow is loaded only when an image is looked at.
"""

import base64
import io
import math
from typing import TYPE_CHECKING

from mcp_guard.clipping.blocks import Block, FoldedMedia, text_block
from mcp_guard.config.settings import ToolSettings
from mcp_guard.wire import codec
from mcp_guard.wire.text import abridge

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_DECODED_PIXELS = 64_000_000

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
_BLOCK_BYTES = 320
"""A block's other fields, and the line that may follow it."""
_LEAST_IMAGE_BYTES = 4096
_UNDER_THE_LIMIT = 0.98


def may_need_fitting(message: bytes, limits: ToolSettings) -> bool:
    if limits.max_media_bytes is not None and len(message) > limits.max_media_bytes:
        return True
    return limits.max_image_pixels is not None and b'"image"' in message


def fit_media(blocks: list[Block], limits: ToolSettings, other_bytes: int) -> list[Block]:
    """The blocks, with media that fit beside `other_bytes`. If all did, it is the very same list."""
    media = [block for block in blocks if block.data is not None]
    room = (limits.max_media_bytes or math.inf) - other_bytes - _BLOCK_BYTES * len(media)
    images = sum(map(_is_image, media))
    changes: dict[Block, list[Block]] = {}
    # What cannot be scaled goes first. Images then share the rest evenly, the smallest first.
    for block in sorted(media, key=lambda block: (_is_image(block), len(block.data or b""))):
        if _is_image(block):
            fitted = _fit_image(block, limits, room / images)
            images -= 1
        else:
            fits = len(block.data or b"") <= room - images * _LEAST_IMAGE_BYTES
            fitted = None if fits else [_left_out(block, "it is too large for this client")]
        room -= len((fitted[0] if fitted else block).data or b"")
        if fitted is not None:
            changes[block] = fitted
    return [shown for block in blocks for shown in changes.get(block, [block])] if changes else blocks


def _is_image(block: Block) -> bool:
    return bool(codec.get(block.fields, "type") == "image")


def _fit_image(block: Block, limits: ToolSettings, room: float) -> list[Block] | None:
    """What stands in the image's place, or None if it can stay."""
    size = len(block.data or b"")
    if str(codec.get(block.fields, "mimeType")).lower() in limits.preset.refused_image_types:
        return [_left_out(block, "this client refuses that format")]
    if size <= room and limits.max_image_pixels is None:
        return None
    from PIL import Image, ImageOps

    try:
        image = Image.open(io.BytesIO(base64.b64decode(codec.get(block.fields, "data"))), formats=_FORMATS)
    except Image.DecompressionBombError:
        return [_left_out(block, "it has too many pixels to scale")]
    except (OSError, ValueError, TypeError):
        return None if size <= room else [_left_out(block, "it is too large for this client, and unreadable")]
    scale = min(1, (limits.max_image_pixels or math.inf) / max(image.size))
    if size <= room and scale == 1:
        return None
    if math.prod(image.size) > MOST_DECODED_PIXELS or room < _LEAST_IMAGE_BYTES:
        return [_left_out(block, f"at {_pixels(image.size)} pixels it is too large for this client")]
    kind = image.format if image.format in ("JPEG", "WEBP") else "PNG"
    frame = " Only its first frame is shown." if getattr(image, "is_animated", False) else ""
    try:
        upright = ImageOps.exif_transpose(image)
        # A lossy format may fit at its full size once it is saved anew.
        data, scaled = _scale(upright, kind, min(scale, math.sqrt(room / size) if kind == "PNG" else 1), room)
    except (OSError, ValueError, SyntaxError):  # Pillow raises the last for a broken PNG
        return [_left_out(block, "it is too large for this client, and damaged")]
    line = (
        f"[mcp-guard: this image was scaled from {_pixels(upright.size)} to {_pixels(scaled)} pixels to fit "
        f"the client. Multiply coordinates by {max(upright.size) / max(scaled):.4g}.{frame}]"
    )
    fields = {
        **block.fields,
        "data": codec.raw(data.decode()),
        "mimeType": codec.raw(f"image/{kind.lower()}"),
    }
    return [Block(fields), text_block(line.encode())]


def _scale(image: "Image", kind: str, scale: float, room: float) -> tuple[bytes, tuple[int, int]]:
    """The image in base64, at the first scale from `scale` down at which it fits, and its new size."""
    image = image.convert("RGBA" if image.has_transparency_data and kind != "JPEG" else "RGB")
    while True:
        size = max(1, int(image.width * scale)), max(1, int(image.height * scale))
        file = io.BytesIO()
        image.resize(size, reducing_gap=3).save(file, kind, quality=85, icc_profile=None)
        data = base64.b64encode(file.getbuffer())
        if len(data) <= room or size == (1, 1):
            return data, size
        scale *= math.sqrt(room / len(data)) * _UNDER_THE_LIMIT


def _left_out(block: Block, reason: str) -> Block:
    if isinstance(block, FoldedMedia):
        return text_block(b"[mcp-guard: %d media blocks were left out: they are too many.]" % block.number)
    facts = (codec.get(block.holder, key) for key in ("mimeType", "uri"))
    named = "".join(f"{abridge(fact, 80)}, " for fact in facts if isinstance(fact, str))
    kind = abridge(str(codec.get(block.fields, "type")), 20)
    size = len(block.data or b"") * 3 // 4
    return text_block(
        f"[mcp-guard: one {kind} block ({named}about {size} bytes) was left out: {reason}.]".encode()
    )


def _pixels(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"
