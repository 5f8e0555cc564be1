"""Results of very many blocks, of which most are folded: nothing that a reader sees may show that."""

import json
from unittest.mock import patch

import pytest

from mcp_guard.clipping import blocks, views
from mcp_guard.clipping.blocks import FoldedMedia, FoldedText
from mcp_guard.clipping.views import ResultView
from mcp_guard.wire import codec, container
from tests.clipping.clipping import clip, preset, text
from tests.support.values import rows

CAP = 2048
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
LINK = {"type": "resource_link", "uri": "file:///a", "name": "a"}
TEXTS = [text(f"item {number}\né") for number in range(600)]
CONTENTS = {
    "texts": TEXTS,
    "texts and images": [block for item in TEXTS for block in (item, IMAGE)],
    "images, then texts": [IMAGE] * 600 + TEXTS[:3] + [text("x" * 5000)],
    "texts, then images": TEXTS + [IMAGE] * 600,
    "links": [LINK] * 600 + [text("done")],
}


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(container, "RUN_BYTES", 2500)
    monkeypatch.setattr(container, "_LEAST_RUN_BYTES", 2500)
    monkeypatch.setattr(blocks, "_MANY_BLOCKS", 100)


def view_of(content):
    return ResultView({"content": codec.raw(content)}, cap=CAP)


def unfolded():
    return patch.object(container, "RUN_BYTES", 1 << 30)


@pytest.mark.parametrize("name", CONTENTS)
def test_folding_changes_neither_the_size_nor_what_is_stored(name):
    folded = view_of(CONTENTS[name])
    with unfolded():
        whole = view_of(CONTENTS[name])
    assert any(isinstance(block, FoldedText | FoldedMedia) for block in folded.blocks)
    assert len(whole.blocks) == len(CONTENTS[name])
    assert (folded.size, folded.original(CAP)) == (whole.size, whole.original(CAP))


@pytest.mark.parametrize("keep", ["auto", "head"])
@pytest.mark.parametrize("name", [name for name in CONTENTS if name != "texts, then images"])
def test_folding_does_not_change_the_preview(name, keep):
    result = {"content": CONTENTS[name]}
    with unfolded():
        expected = clip(result, max_tool_result_bytes=CAP, keep=keep)
    assert clip(result, max_tool_result_bytes=CAP, keep=keep) == expected


def test_images_behind_folded_text_all_arrive():
    content = clip({"content": CONTENTS["texts, then images"]}, max_tool_result_bytes=CAP, keep="head")[
        "content"
    ]
    assert content.count(IMAGE) == 600
    shown = sum(block in TEXTS for block in content)
    assert f"Left out: {600 - shown} more blocks." in content[0]["text"]


def test_folded_media_that_the_client_would_refuse_are_counted():
    limits = preset("claude-desktop", "--max-media-bytes", "100000")
    content = clip({"content": [{"type": "audio", "data": "A" * 40}] * 3000}, limits=limits)["content"]
    notes = [block["text"].split()[1] for block in content if block["type"] == "text"]
    assert notes
    assert len(content) - len(notes) + sum(1 if note == "one" else int(note) for note in notes) == 3000


def test_very_many_items_that_are_no_blocks_are_one_text():
    assert view_of([0] * 9000).text == json.dumps([0] * 9000, separators=(",", ":")).encode()


def test_only_the_first_blocks_can_be_read_by_number(monkeypatch):
    monkeypatch.setattr(views, "MOST_SPANS", 500)
    original = view_of(TEXTS).original(CAP)
    assert original.spans[-1].number == 500
    assert original.text.decode() == "\n".join(block["text"] for block in TEXTS)


def test_a_structure_that_equals_its_text_shows_the_same_preview():
    value = {"rows": rows(300), "name": "Zürich"}
    result = clip(
        {"content": [text(json.dumps(value))], "structuredContent": value}, max_tool_result_bytes=CAP
    )
    notice, shown = (block["text"] for block in result["content"])
    assert result["structuredContent"] == {**json.loads(shown), "_mcp_guard": notice}


def test_a_block_with_too_many_keys_is_read_as_text():
    wide = IMAGE | dict.fromkeys(map(str, range(codec.MOST_KEYS)), 0)
    (block,) = blocks.read_blocks(codec.raw([wide]), CAP)
    assert block.text == codec.dumps(wide)
