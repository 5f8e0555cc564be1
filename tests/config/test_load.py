import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.clients.tool_names import retrieval_tool_name
from mcp_guard.config.settings import SETTINGS
from mcp_guard.errors import ConfigError
from tests.config.reading import read, refusal, server

TWO = "[servers.a]\ncommand = 'a'\n[servers.b]\nurl = 'http://localhost/mcp'\n"


def test_each_of_several_servers_has_its_own_settings():
    config = read("--keep tail", TWO + "client = 'vscode'\nmax_message_bytes = '1MB'\ntools.t.hidden = true")
    a, b = config.servers
    assert (a.name, b.name) == ("a", "b")
    assert a.settings == config.settings
    assert (b.settings.max_tool_result_bytes, b.settings.max_message_bytes) == (7500, 10**6)
    assert (a.settings.keep, b.settings.keep) == ("tail", "tail")
    assert (a.for_tool("t").hidden, b.for_tool("t").hidden) == (False, True)


@pytest.mark.parametrize(
    ("key", "value"), [("store", "redis://localhost"), ("auth_token", "t"), ("events", "e")]
)
def test_a_setting_of_the_whole_guard_fits_a_server_table_only_if_that_server_runs_alone(key, value):
    toml = f"{TWO}{key} = '{value}'"
    assert refusal("", toml) == (
        f"guard.toml: servers.b.{key} is shared by all servers: move it to the top of the file"
    )
    assert getattr(read("--name b -- server", toml).settings, key) == value


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("keep = 'tail'", " should have either a command or a url"),
        ("command = 'a'\nurl = 'http://localhost'", " should have either a command or a url"),
        ("command = ''", ".command is empty"),
        ("command = ['a', 'b']", ".command should be a string"),
        ("command = 'a'\nargs = '-y b'", ".args should be a list"),
        ("command = 'a'\nargs = [1.10]", ".args[0] should be a string, in quotes"),
        ('command = "a\\u0000"', ".command should not hold a NUL"),
        ("command = 'a'\nheaders.K = 'v'", ".headers is for a server with a URL"),
        ("url = 'http://localhost'\nenv.K = 'v'", ".env is for a server with a command"),
        ("url = 'localhost:80/mcp'", ".url should be an http:// or https:// URL"),
        ("url = 'http://localhost'\ntransport = 'ws'", ".transport should be 'http'"),
        ('url = "http://localhost"\nheaders.K = "a\\r\\nb"', ".headers has a bad value for K"),
        ("url = 'http://localhost'\nheaders.'K L' = 'v'", ".headers has a bad header name"),
    ],
)
def test_a_bad_server_table_is_named(table, message):
    assert refusal("", f"[servers.a]\n{table}").startswith(f"guard.toml: servers.a{message}")


def test_a_file_with_no_servers_says_so():
    assert refusal("", "keep = 'tail'").startswith("guard.toml has no server to run")


def test_a_table_without_an_upstream_adds_to_the_one_given():
    command = server("--name a -- server", "[servers.a]\nenv.ADDED = 'v'\ncwd = 'there'").target
    assert (command.env["ADDED"], command.cwd) == ("v", "there")
    remote = server(
        "--name a --url http://localhost --header k:flag --header L:flag",
        "[servers.a]\nheaders.K = 'table'\ntransport = 'SSE'",
    ).target
    assert (remote.headers, remote.transport) == ({"K": "table", "L": "flag"}, "sse")


def test_a_tables_headers_never_go_to_another_url():
    found = server("--name b --url http://localhost:1", TWO + "headers.K = 'secret'\nkeep = 'tail'")
    assert (found.target.headers, found.settings.keep) == ({}, "tail")


def test_the_default_name_depends_on_the_upstreams_alone():
    upstreams = [
        ("-- a", None),
        ("-- a b", None),
        ("-- 'a b'", None),
        ("--url http://localhost", None),
        ("", TWO),
    ]
    names = [read(*upstream).settings.name for upstream in upstreams]
    assert all(re.fullmatch("[0-9a-f]{4}", name) for name in names)
    assert len(set(names)) == len(names)
    assert read("--keep tail -- a").retrieval_tool == f"read_clipped_{names[0]}"
    assert read("", "[servers.any]\ncommand = 'a'").settings.name == names[0]


def test_the_name_that_picks_a_table_follows_the_usual_order(monkeypatch):
    toml = "name = 'top'\n[servers]\ntop.max_sessions = 1\nenv.max_sessions = 2\nflag.max_sessions = 3"
    assert read(toml=toml).settings.max_sessions == 1
    monkeypatch.setenv("MCP_GUARD_NAME", "env")
    assert read(toml=toml).settings.max_sessions == 2
    assert read("--name flag -- server", toml).settings.max_sessions == 3


@given(st.text(st.characters(), min_size=1))
def test_any_name_gives_a_short_plain_tool_name(name):
    assert re.fullmatch(r"read_clipped_[A-Za-z0-9_-]{1,16}", retrieval_tool_name(name))


def test_names_that_look_alike_give_different_tool_names():
    names = [
        "a b",
        "a_b",
        "a.b",
        "a/b",
        "文件",
        "搜索",
        *(f"io.github.someone/server-{n}" for n in range(200)),
    ]
    assert len(set(map(retrieval_tool_name, names))) == len(names)


@given(
    st.sampled_from(["", "servers.a.", "servers.a.tools.t.", "tools.t."]),
    st.sampled_from([*SETTINGS, "servers", "tools", "args", "env", "cwd", "url", "headers", "transport"]),
    st.sampled_from(
        ["0", "-1", "1.5", "inf", "true", "''", "'${'", "[]", "[[]]", "{}", "{a=[]}", "2020-01-01"]
    ),
)
def test_any_value_under_any_key_loads_or_is_refused_by_its_place(table, key, value):
    try:
        found = server("", f"servers.a.command = 'a'\n{table}{key} = {value}")
    except ConfigError as error:
        assert str(error).startswith("guard.toml")
    else:
        assert found.for_tool("t").preview >= 1024
