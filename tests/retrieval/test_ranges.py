import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.retrieval.readers.part import PIECE_BYTES
from tests.retrieval.originals import pages

TEXTS = st.text(st.sampled_from("ab\n\r é€😀\0") | st.characters(codec="utf-8"), max_size=60)


@given(text=TEXTS, limit=st.integers(1, 70))
def test_the_pages_join_to_the_original(originals, text, limit):
    read = [reply.data for reply in pages(originals.keep(text), limit=limit)]
    assert "".join(read) == text
    assert all(len(page.encode()) <= limit or len(page) == 1 for page in read)


@pytest.mark.parametrize("cap", [1024, 1_000_000])
def test_pages_under_any_cap_join_to_a_large_original(originals, cap):
    text = "é😀x" * 200_000
    replies = list(pages(originals.keep(text, cap=cap), limit=10**12))
    assert "".join(reply.data for reply in replies) == text
    assert cap * 0.7 < max(reply.size for reply in replies) <= cap


def test_a_page_says_what_it_shows_and_how_to_go_on(originals):
    ask = originals.keep("x" * 20_000)
    assert ask().status == '[text: bytes 0-16384 of 20000. For more, repeat with "offset":16384]'
    assert ask().page == {"next_offset": 16_384, "total_bytes": 20_000}
    assert ask(offset=16_384).status == "[text: bytes 16384-20000 of 20000. End.]"


@pytest.mark.parametrize(
    ("offset", "expected"),
    [(2, "😀b€"), (5, "b€"), (-4, "b€"), (-6, "b€"), (-1, "€"), (-1000, "a😀b€"), (9, "")],
)
def test_an_offset_moves_to_the_edge_of_a_character(originals, offset, expected):
    assert originals.keep("a😀b€")(offset=offset).data == expected


def test_a_reply_with_no_data_has_no_empty_block(originals):
    assert originals.keep("abc")(offset=3).texts == ["[text: bytes 3-3 of 3. End.]"]


@given(text=TEXTS.filter(bool), data=st.data())
def test_lines_count_from_either_end(originals, text, data):
    starts = [0, *(at + 1 for at, character in enumerate(text[:-1]) if character == "\n")]
    index = data.draw(st.integers(0, len(starts) - 1))
    ask = originals.keep(text)
    assert ask(line=index + 1).data == ask(line=index - len(starts)).data == text[starts[index] :]
    assert ask(line=-len(starts) - 1).data == text
    assert f"the last is line {len(starts)}." in ask(line=len(starts) + 1).error


def test_lines_are_found_where_pieces_meet(originals):
    per_piece = PIECE_BYTES // 8
    count = 3 * per_piece
    ask = originals.keep("".join(f"{number:07}\n" for number in range(1, count + 1)))
    for line in (per_piece, per_piece + 1, per_piece + 2, 2 * per_piece, 2 * per_piece + 1, count):
        assert ask(line=line, limit=8).data == ask(line=line - count - 1, limit=8).data == f"{line:07}\n"


def test_a_page_by_line_ends_with_a_whole_line(originals):
    reply = originals.keep("one\ntwo\nthree\nfour\n")(line=2, limit=12)
    assert reply.data == "two\nthree\n"
    assert reply.status.endswith('"offset":14 in place of "line"]')


def test_an_offset_past_the_end_gives_the_size(originals):
    assert "there are 3 bytes" in originals.keep("abc")(offset=4).error


def test_a_range_fetches_little_more_than_it_shows(originals, monkeypatch):
    ask = originals.keep("a line\n" * 1_000_000)
    fetched = []
    fetch = originals.store.fetch
    monkeypatch.setattr(originals.store, "fetch", lambda *where: fetched.append(fetch(*where)) or fetched[-1])
    assert ask(offset=3_500_000).data.startswith("a line\n")
    assert sum(map(len, fetched)) < 150_000
    assert ask(line=-1).data == "a line\n"
    assert sum(map(len, fetched)) < 600_000
