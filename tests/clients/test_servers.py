import json
import os
import sys
from pathlib import Path

import pytest

from mcp_guard.config.sources import read_file
from mcp_guard.errors import ConfigError
from tests.clients.files import write
from tests.config.reading import refusal, server


def read(name, content):
    write(name, content if isinstance(content, str) else json.dumps(content))
    return read_file(name).top.values["servers"]


def test_toml_that_only_mentions_codexs_key_is_our_own():
    assert server(toml="# not mcp_servers\nkeep = 'tail'").settings.keep == "tail"


def test_only_our_keys_are_given_and_disabled_servers_are_left_out():
    servers = {
        "a": {
            "command": "x",
            "args": ["-p", 80],
            "env": {"N": 1, "B": True, "U": None},
            "cwd": "/",
            "timeout": 5,
        },
        "b": {"type": "streamableHttp", "url": "http://h", "headers": {"K": "v"}, "autoApprove": []},
        "c": {"transport": {"type": "sse", "url": "http://h"}},
        "d": {"httpUrl": "http://h"},
        "e": {"command": {"path": "x", "args": ["y"]}},
        "off": {"command": "x", "args": ["${input:unused}"], "disabled": True},
        "also off": {"command": "x", "enabled": False},
        "off in words": {"command": "x", "disabled": "True"},
        "extension": {"settings": {}},
    }
    assert read("a.json", {"mcpServers": servers}) == {
        "a": {"command": "x", "args": ["-p", "80"], "env": {"N": "1", "B": "true"}, "cwd": "/"},
        "b": {"url": "http://h", "headers": {"K": "v"}, "transport": "http"},
        "c": {"url": "http://h", "transport": "sse"},
        "d": {"url": "http://h", "transport": "http"},
        "e": {"command": "x", "args": ["y"]},
    }


def test_codex_headers_become_variables():
    text = """\ufeff[mcp_servers.a]\r
    url = "http://h"
    bearer_token_env_var = "T"
    env_http_headers = { A = "V" }
    http_headers = { B = "${b}" }"""
    headers = {"Authorization": "Bearer ${T}", "A": "${V}", "B": "$${b}"}
    assert read("config.toml", text) == {"a": {"url": "http://h", "headers": headers, "transport": "http"}}


@pytest.mark.parametrize(
    ("name", "section", "theirs", "ours"),
    [
        (".mcp.json", "mcpServers", "${A} ${B:-b c} $C", "${A} ${B:-b c} $C"),
        (".gemini/settings.json", "mcpServers", "$A/${B} $1", "${A}/${B} $1"),
        (".cursor/mcp.json", "mcpServers", "${env:A} ${workspaceFolder}", "${A} @HERE@"),
        (".vscode/mcp.json", "servers", "${workspaceFolder}/x ${", "@HERE@/x $${"),
        ("opencode.json", "mcp", "{env:A} ${B}", "${A} $${B}"),
        ("claude_desktop_config.json", "mcpServers", "echo ${A}", "echo $${A}"),
    ],
)
def test_each_clients_variables_are_translated(name, section, theirs, ours):
    servers = read(name, {section: {"a": {"command": ["x", theirs]}}})
    assert servers["a"]["args"] == [ours.replace("@HERE@", str(Path.cwd()))]


@pytest.mark.parametrize(
    ("name", "section", "keys", "cause"),
    [
        ("a.json", "servers", {"env": {"K": "${input:key}"}}, "only the client can expand ${input:key}"),
        ("a.json", "servers", {"cwd": "${workspaceFolder}"}, "only the client can expand ${workspaceFolder}"),
        ("a.json", "mcp", {"environment": {"K": "{file:k}"}}, "only the client can expand {file:k}"),
        ("a.json", "servers", {"envFile": ".env"}, "only the client reads `envFile`"),
        ("a.json", "servers", {"args": "-y"}, "its `args` is not a list"),
    ],
)
def test_what_the_guard_cannot_do_for_the_client_is_named(name, section, keys, cause):
    with pytest.raises(ConfigError) as error:
        read(name, {section: {"a": {"command": "x", **keys}}})
    assert str(error.value).startswith(f"{name}: server 'a': {cause}")


def test_wrapped_entries_come_unwrapped_and_a_guard_on_a_config_is_left_out():
    def guard(*args, **keys):
        return {"command": "/bin/mcp-guard", "args": ["run", *args], **keys}

    servers = {
        "a": guard("--client", "zed", "--name", "a", "--", "npx", "x"),
        "twice": guard("--config", "a.json", "--", "mcp-guard", "run", "--", "x"),
        "b": guard("--url", "http://h", "--transport=sse", "--header-env", "K=V", env={"V": "${T}"}),
        "itself": guard("--config", "a.json"),
        "in a script": {"command": "sh", "args": ["-c", "mcp-guard run --config a.json"]},
    }
    assert read("a.json", {"mcpServers": servers}) == {
        "a": {"command": "npx", "args": ["x"]},
        "twice": {"command": "x"},
        "b": {"url": "http://h", "headers": {"K": "${T}"}, "transport": "sse"},
    }


def test_of_claude_codes_projects_only_the_current_one_counts_and_it_wins():
    def servers(**commands):
        return {"mcpServers": {name: {"command": command} for name, command in commands.items()}}

    projects = {str(Path.cwd()): servers(a="here"), "/elsewhere": servers(c="there")}
    found = read(".claude.json", {"projects": projects, **servers(a="user", b="user")})
    assert found == {"a": {"command": "here"}, "b": {"command": "user"}}


@pytest.mark.parametrize(
    ("lists", "shown"),
    [
        ({"enabled_tools": ["read", "write"], "disabled_tools": ["write"]}, ["read"]),
        ({"includeTools": ["read(path)", "list"], "excludeTools": ["list"]}, ["read"]),
        ({"disabledTools": ["write"]}, ["read", "list"]),
        ({"tools": ["*"]}, ["read", "write", "list"]),
        ({"enabled_tools": []}, []),
        ({"tools": {"read": {"approval_mode": "auto"}}}, ["read", "write", "list"]),
    ],
)
def test_tools_that_the_client_would_not_offer_are_hidden(lists, shown):
    Path("a.json").write_text(json.dumps({"mcpServers": {"a": {"command": "x", **lists}}}))
    found = server("--config a.json")
    assert [tool for tool in ("read", "write", "list") if not found.for_tool(tool).hidden] == shown


def test_servers_that_are_switched_off_outside_their_entries_are_left_out():
    servers = {"mcpServers": {name: {"command": "x"} for name in "abc"}}
    projects = {str(Path.cwd()): {"disabledMcpServers": ["a"]}, "/elsewhere": {"disabledMcpServers": ["b"]}}
    assert [*read(".claude.json", {**servers, "projects": projects})] == ["b", "c"]
    switches = {"allowed": ["a", "b"], "excluded": ["a"]}
    assert [*read(".gemini/settings.json", {**servers, "mcp": switches})] == ["b"]


def test_settings_in_json_are_not_silently_ignored():
    Path("guard.json").write_text('{"max_tool_result_bytes": 4000}')
    assert "own settings go in a TOML file" in refusal("--config guard.json -- server")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no /dev/fd")
def test_a_clients_config_may_come_through_a_pipe():
    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as pipe:
        pipe.write('{"mcpServers": {"a": {"command": "x"}}}')
        pipe.close()
        assert server(f"--config /dev/fd/{reading}").target.argv == ("x",)
