import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.clients.document import JsonDocument, TomlDocument
from mcp_guard.clients.editor import edit

TEXT = st.text("ab ,:=\"'\\/*#[]{}\n\x7fé", max_size=6)
VALUES = st.recursive(
    TEXT | st.integers(2, 99),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, min_size=1, max_size=3),
    max_leaves=6,
)
TABLES = st.dictionaries(st.sampled_from("abcde"), VALUES, max_size=4)
JSON_GAPS = st.sampled_from(["", " ", "\n\t", "\r\n", '/* ",] */', '// "}\n'])
TOML_GAPS = st.sampled_from(["", " ", "\n\t", "\r\n", '# ",]\n'])


def as_json(value, draw):
    """With a gap wherever one may stand, and sometimes a trailing comma."""
    if isinstance(value, dict):
        members = [as_json(key, draw) + ":" + as_json(item, draw) for key, item in value.items()]
    elif isinstance(value, list):
        members = [as_json(item, draw) for item in value]
    else:
        return draw(JSON_GAPS) + json.dumps(value, ensure_ascii=draw(st.booleans())) + draw(JSON_GAPS)
    inside = ",".join(members) + "," * bool(members and draw(st.booleans())) + draw(JSON_GAPS)
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


def as_toml(value, draw):
    if isinstance(value, dict):
        return (
            "{" + ",".join(f"{json.dumps(key)}= {as_toml(item, draw)}" for key, item in value.items()) + "}"
        )
    if isinstance(value, list):
        items = [draw(TOML_GAPS) + as_toml(item, draw) + draw(TOML_GAPS) for item in value]
        return "[" + ",".join(items) + "," * bool(items and draw(st.booleans())) + draw(TOML_GAPS) + "]"
    literal = isinstance(value, str) and not set(value) & set("'\n\x7f") and draw(st.booleans())
    return f"'{value}'" if literal else json.dumps(value)


def document_with(table, draw):
    layout = draw(st.sampled_from(["json", "inline", "header", "dotted"]))
    if layout == "json":
        return JsonDocument(as_json({"t": table, "z": 1}, draw))
    if layout == "inline":
        return TomlDocument(f"t = {as_toml(table, draw)}\nz = nan")
    start, prefix = ("[t]\n", "") if layout == "header" else ("", "t . ")
    ends = st.sampled_from(["\n", "\r\n", " # c\n\n  "])
    return TomlDocument(
        start + "".join(f"{prefix}{key} = {as_toml(value, draw)}{draw(ends)}" for key, value in table.items())
    )


@given(TABLES, TABLES, st.data())
def test_a_table_in_any_layout_takes_any_new_value(old, new, data):
    document = document_with({"kept": 1, **old}, data.draw)
    assert document.value["t"] == {"kept": 1, **old}
    assert edit(document, {("t",): {**new, "kept": 1}}).value["t"] == {**new, "kept": 1}


@given(TEXT, st.lists(VALUES, max_size=3), TABLES, st.data())
def test_a_string_moved_to_the_front_of_a_list_and_back_leaves_no_trace(word, items, others, data):
    table = {"word": word, **others, "list": items}
    document = document_with(table, data.draw)
    moved = edit(document, {("t",): table | {"word": "other", "list": ["run", "--", word, *items]}})
    assert edit(moved, {("t",): table}).text == document.text


def test_what_looks_like_syntax_inside_strings_is_not_syntax():
    text = 'a = """x\\"""\n[t]""""\nb = \'\'\'[t]\'\'\'\'\n'
    text += 'd = 1979-05-27 07:32:00Z\n[[l]]\nx = 1\n[ "t" ]\nx = 1\n'
    assert edit(TomlDocument(text), {("t",): {"x": 2}}).text == text[:-2] + "2\n"


def test_of_repeated_json_keys_the_last_is_edited():
    edited = edit(JsonDocument('{"t": {"a": 1}, "t": {"a": 2, "a": 3}}'), {("t",): {"a": 4}})
    assert edited.text == '{"t": {"a": 1}, "t": {"a": 2, "a": 4}}'


def test_an_edit_that_would_not_read_back_right_is_refused():
    with pytest.raises(ValueError, match="given twice"):
        edit(JsonDocument('{"t": {"a": 1, "b": 2, "a": 3}}'), {("t",): {"b": 2}})
