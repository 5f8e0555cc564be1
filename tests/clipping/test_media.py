import base64
import io
import json
import random
import re

import pytest
from PIL import Image

from mcp_guard.clipping import media
from tests.clipping.clipping import cap_message, clip, preset, text
from tests.support.values import size
from tests.support.wire_client import texts


def image(width, height, kind="PNG", *, noise=True):
    pixels = random.Random(1).randbytes(width * height * 3) if noise else bytes(width * height * 3)
    file = io.BytesIO()
    Image.frombytes("RGB", (width, height), pixels).save(file, kind, quality=100)
    return {
        "type": "image",
        "data": base64.b64encode(file.getvalue()).decode(),
        "mimeType": f"image/{kind.lower()}",
    }


def opened(block):
    return Image.open(io.BytesIO(base64.b64decode(block["data"])))


@pytest.mark.parametrize("client", [None, "claude-code", "codex"])
def test_media_pass_as_their_bytes_where_the_client_takes_them(client):
    content = [image(9000, 50), {"type": "image", "data": "PHN2Zy8+", "mimeType": "image/svg+xml"}]
    frame = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": content}}).encode()
    assert cap_message(frame, limits=client and preset(client)).message.raw == frame


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_an_image_over_claude_desktops_megabyte_is_scaled_just_enough(kind):
    large = {**image(900, 600, kind), "annotations": {"priority": 1}}
    result = clip({"content": [large], "structuredContent": {"copy": large}}, limits=preset("claude-desktop"))
    _notice, scaled, line = result["content"]
    assert size(result) <= 1_000_000
    assert size(result) > 850_000 or opened(scaled).width == 900
    assert (opened(scaled).format, scaled["annotations"]) == (kind, {"priority": 1})
    assert "from 900x600 to {}x{} pixels".format(*opened(scaled).size) in line["text"]
    assert float(re.search(r"by ([\d.]+)\.", line["text"])[1]) == pytest.approx(
        900 / opened(scaled).width, 1e-3
    )


def test_a_tiny_file_with_too_many_pixels_a_side_is_scaled_and_its_neighbour_is_not():
    small, tall = image(20, 20), image(10, 16_000, noise=False)
    assert size(tall) < 2000
    first, second, _ = clip({"content": [small, tall]}, limits=preset("claude-desktop"))["content"]
    assert (first, opened(second).size) == (small, (5, 8000))


def test_images_share_the_room_that_is_left():
    content = [text("x" * 9000), image(200, 200), image(30, 30), image(300, 200)]
    result = clip({"content": content}, max_media_bytes=100_000)
    assert 85_000 < size(result) <= 100_000
    assert (
        content[2] in result["content"] and sum(block["type"] == "image" for block in result["content"]) == 3
    )


@pytest.mark.parametrize(
    ("block", "told"),
    [
        (
            {"type": "audio", "data": "QUJD" * 300_000, "mimeType": "audio/wav"},
            "audio/wav, about 900001 bytes",
        ),
        ({"type": "resource", "resource": {"uri": "a:b", "blob": "QUJD" * 300_000}}, "a:b, about"),
        ({"type": "image", "data": "QUJD" * 300_000, "mimeType": "image/png"}, "unreadable"),
        ({"type": "image", "data": "PHN2Zy8+", "mimeType": "image/svg+xml"}, "refuses that format"),
    ],
    ids=["audio", "blob", "not an image", "svg"],
)
def test_what_cannot_be_fitted_becomes_a_line_that_says_what_it_was(block, told):
    first, line = texts(clip({"content": [text("done"), block]}, limits=preset("claude-desktop")))
    assert first == "done" and told in line and "left out" in line


def test_an_image_that_is_cut_short_or_too_large_to_decode_is_named(monkeypatch):
    whole = image(300, 300)
    torn = {**whole, "data": whole["data"][:200_000]}
    assert "damaged" in texts(clip({"content": [torn]}, max_media_bytes=50_000))[0]
    monkeypatch.setattr(media, "MOST_DECODED_PIXELS", 80_000)
    assert "300x300 pixels" in texts(clip({"content": [whole]}, max_media_bytes=50_000))[0]
