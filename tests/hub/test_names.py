import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.hub import names

awkward = st.lists(
    st.sampled_from(["a", "b", "_", "__", "-", ".", " ", "é", "x" * 23, "--0123abcd"]), max_size=5
)
awkward_names = st.sets(awkward.map("".join), min_size=1, max_size=6)


@pytest.mark.parametrize("own", ["read_file", "get-sum", "a__b", "_hidden", "x" * 41])
def test_a_name_that_fits_is_only_prefixed(own):
    assert names.shown_name("files", own) == f"files__{own}"


def test_an_altered_name_stays_readable_and_is_the_same_in_every_run():
    assert names.shown_name("db", "admin.list") == "db__admin_list--871bc5cd"
    assert names.shown_name("db", "y" * 60) == "db__" + "y" * 34 + "--88dea1f1"


def test_a_server_with_a_fit_name_keeps_it_when_another_would_become_the_same():
    found = names.prefixes(["my files", "my_files", "docs.example"])
    assert (found["my_files"], found["docs.example"]) == ("my_files", "docs_example")
    assert found["my files"].startswith("my_files--")


def test_a_tool_named_like_another_ones_short_form_does_not_take_its_place():
    short = names.shown_name("s", "y" * 60)
    assert names.shown_name("s", names.split(short)[1]) != short


def test_a_digest_that_is_taken_is_replaced():
    first = names.shown_name("s", "y" * 60)
    assert names.shown_name("s", "y" * 60, {first}) != first


@given(awkward_names, awkward_names)
def test_names_are_distinct_acceptable_and_lead_back_to_their_server(servers, tools):
    prefixes = names.prefixes(sorted(servers))
    assert prefixes == names.prefixes(sorted(servers, reverse=True))
    shown = {names.shown_name(prefixes[server], tool): (server, tool) for server in servers for tool in tools}
    assert len(shown) == len(servers) * len(tools)
    for name, (server, tool) in shown.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name)
        assert names.split(name)[0] == prefixes[server]
        assert names.is_altered(name) or names.split(name)[1] == tool
