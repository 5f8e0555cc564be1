import os

import pytest

from tests.config.reading import read, refusal, server

TWO = """
[servers.a]
command = "a"
args = ["${ONLY_A}", "${BOTH}", "${HOME}/notes"]
[servers.b]
command = "b"
env = { RENAMED = "${ONLY_B:-none}", ALSO = "${BOTH}", PORT = 8080, DEBUG = true, MCP_GUARD_KEEP = "tail" }
"""


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${SET}/${SET}", "v/v"),
        ("${SET:-d}", "v"),
        ("${UNSET:-a b:c}", "a b:c"),
        ("${UNSET:-}", ""),
        ("${EMPTY:-d}", "d"),
        ("${EMPTY}", ""),
        ("${NESTED}", "${SET}"),
        ("$${SET}", "${SET}"),
        ("$SET $$ ${1} ${", "$SET $$ ${1} ${"),
    ],
)
def test_references_are_filled_in_once(written, meant, monkeypatch):
    for name, value in {"SET": "v", "EMPTY": "", "NESTED": "${SET}"}.items():
        monkeypatch.setenv(name, value)
    assert server("", f"[servers.a]\ncommand = 'a'\nargs = ['{written}']").target.argv == ("a", meant)


@pytest.mark.parametrize(
    ("flags", "toml", "place"),
    [
        ("", "[servers.a]\ncommand = 'a'\nargs = ['x', '${UNSET}']", "servers.a.args[1]"),
        ("", "[servers.a]\nurl = 'http://localhost'\nheaders.K = '${UNSET}'", "servers.a.headers.K"),
        ("-- server", "client = '${UNSET}'", "client"),
        ("-- server", "[tools.t]\nkeep = '${UNSET}'", "tools.t.keep"),
        ("--listen 80 -- server", "auth_token = '${UNSET}'", "auth_token"),
    ],
)
def test_an_unset_variable_that_the_run_needs_is_named(flags, toml, place):
    assert refusal(flags, toml).startswith(f"guard.toml: {place} needs the variable UNSET")


@pytest.mark.parametrize(
    "toml",
    [
        "auth_token = '${UNSET}'",
        "keep = '${UNSET}'",
        "[servers.other]\ncommand = '${UNSET}'\nstore = '${UNSET}'\ntools.t.keep = '${UNSET}'",
        "[servers.mine]\ncommand = '${UNSET}'",
    ],
)
def test_a_variable_that_the_run_does_not_need_may_be_unset(toml):
    line = "--name mine --keep tail -- server"
    assert read(line, toml).settings == read(line).settings


def test_a_clients_own_kind_of_variable_is_not_sent_on_as_text():
    assert "${input:key}, which only a client" in refusal("", "[servers.a]\ncommand = '${input:key}'")


def test_a_child_gets_the_whole_environment_but_our_settings(monkeypatch):
    expected = dict(os.environ)
    monkeypatch.setenv("MCP_GUARD_AUTH_TOKEN", "secret")
    monkeypatch.setenv("MCP_GUARD_SOMETHING_ELSE", "1")
    assert server().target.env == expected


def test_a_child_does_not_get_what_only_another_table_refers_to(monkeypatch):
    names = {"ONLY_A", "ONLY_B", "BOTH", "HOME"}
    for name in names:
        monkeypatch.setenv(name, name.lower())
    a, b = (found.target.env for found in read("", TWO).servers)
    assert a.keys() & names == {"ONLY_A", "BOTH", "HOME"}
    assert b.keys() & names == {"ONLY_B", "BOTH", "HOME"}
    assert [b.get(name) for name in ("RENAMED", "PORT", "DEBUG", "MCP_GUARD_KEEP")] == [
        "only_b",
        "8080",
        "true",
        None,
    ]
    assert server("--name a -- other", TWO).target.env.keys() & names == {"ONLY_A", "BOTH", "HOME"}
    assert server("-- other", TWO).target.env.keys() & names == {"HOME"}


@pytest.mark.parametrize(
    ("line", "toml"),
    [
        ("--auth-token hunter2 -- server", ""),
        ("--auth-token=hunter2 -- server", ""),
        ("--store http://:hunter2@localhost -- server", ""),
        ("--url ftp://me:hunter2@localhost", ""),
        ("--url http://me:hunter2", ""),
        ("--url http://localhost --header Authorization: Bearer hunter2", ""),
        ("--url http://localhost --header 'Bearer hunter2'", ""),
        ("--url http://localhost --header 'Bearer hunter2: x'", ""),
        ("--url http://localhost --header 'K: hunter2\nL: x'", ""),
        ("--url http://localhost --header-env K=hunter2", ""),
        ("--url http://localhost --header-env 'K=Bearer hunter2'", ""),
        ("server --key=hunter2", ""),
        ("-- server", "auth_token = 'Bearer hunter2'"),
        ("-- server", "auth_token = hunter2"),
        ("-- server", "auth_tokn = 'hunter2'"),
        ("-- server", "keep = '${SECRET}'"),
        ("", "[servers.a]\ncommand = 'a'\nenv = ['K=hunter2']"),
        ("", "[servers.a]\ncommand = 'a'\nenv = {'K=hunter2' = ''}"),
        ("", "[servers.a]\ncommand = 'a'\nenv.K = 'hunter2 ${UNSET}'"),
    ],
)
def test_no_error_shows_a_secret(line, toml, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    message = refusal(line, toml)
    assert "hunter2" not in message
    assert "\n" not in message


def test_no_repr_shows_a_secret():
    toml = """
    auth_token = "hunter2"
    store = "redis://:hunter2@localhost"
    servers.a = { command = "a", args = ["hunter2"], env = { K = "hunter2" } }
    servers.b = { url = "http://localhost/hunter2", headers = { K = "hunter2" } }
    """
    assert "hunter2" not in repr(read("", toml))
