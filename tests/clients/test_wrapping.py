"""What `wrap` and `unwrap` make of each kind of entry."""

import json

import pytest

from mcp_guard.cli import wrap
from mcp_guard.errors import ConfigError
from tests.clients.files import argv_of, servers_in, with_servers, write

SERVER = {"command": "npx", "args": ["-y", "server"]}
KEY = {"Authorization": "Bearer hunter2", "X-Team": "blue"}
URL = "https://example.com/v1/mcp"


def test_an_entry_with_no_args_keeps_an_empty_one(cli):
    path = write("a.json", '{"mcpServers": {"a": {\n  "command": "x",\n  "env": {}\n}}}')
    cli("wrap", path)
    assert argv_of(servers_in(path)["a"])[1:] == ["run", "--name", "a", "--", "x"]
    cli("unwrap", path)
    assert path.read_text() == '{"mcpServers": {"a": {\n  "command": "x",\n  "args": [],\n  "env": {}\n}}}'


def test_edits_made_while_wrapped_are_kept(cli):
    path = write("a.json", '{"mcpServers": {"a": {"command": "npx", "args": ["-y", "server"]}}}')
    cli("wrap", path)
    edits = {'"npx"': '"bunx"', '"server"]': '"server", "-v"], "cwd": "/"', '"--name"': '/* mine */"--name"'}
    for old, new in edits.items():
        write(path, path.read_text().replace(old, new))
    cli("unwrap", path)
    expected = '{"command": "bunx", "args": [/* mine */"-y", "server", "-v"], "cwd": "/"}'
    assert path.read_text() == '{"mcpServers": {"a": ' + expected + "}}"


def test_a_file_that_the_client_laid_out_anew_unwraps_as_the_client_would_write_it(cli):
    path = with_servers({"a": SERVER, "b": {"command": "x", "args": []}})
    original = path.read_text()
    cli("wrap", path)
    with_servers(servers_in(path))
    cli("unwrap", path)
    assert path.read_text() == original


def test_names_are_distinct_and_safe_on_any_command_line(cli):
    taken = {"command": "mcp-guard", "args": ["run", "--name", "a-b", "--", "x"]}
    path = with_servers({"a b": SERVER, "a  b": SERVER, "--${x}": SERVER, "": SERVER, "z": taken})
    cli("wrap", path)
    assert [entry["args"][2] for entry in servers_in(path).values()] == [
        "a-b-2",
        "a-b-3",
        "x",
        "server",
        "a-b",
    ]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("mcp-guard", ["mcp-guard"]),
        ("uvx --from git+https://h/r#s=1 mcp-guard", ["uvx", "--from", "git+https://h/r#s=1", "mcp-guard"]),
        ("uv run mcp-guard", ["uv", "run", "mcp-guard"]),
        ("python -m mcp_guard", ["python", "-m", "mcp_guard"]),
        (r'"C:\My Tools\mcp-guard.exe"', [r"C:\My Tools\mcp-guard.exe"]),
        ("${HOME}/bin/renamed", ["${HOME}/bin/renamed"]),
    ],
)
def test_a_chosen_command_is_written_and_recognised_again(command, words, cli):
    path = with_servers({"a": {"command": "uvx", "args": ["run", "--", "x"]}}, ".mcp.json")
    original = path.read_bytes()
    assert "others share" not in cli("wrap", path, "--command", command)
    assert argv_of(servers_in(path)["a"])[: len(words) + 1] == [*words, "run"]
    assert "already guarded" in cli("wrap", path)
    cli("unwrap", path)
    assert path.read_bytes() == original


@pytest.mark.parametrize("command", ["", "'open", "renamed", "mcp-guard run", "ssh host mcp-guard"])
def test_a_command_that_unwrap_could_not_recognise_is_refused(command):
    path = with_servers({"a": SERVER})
    with pytest.raises(ConfigError, match="--command"):
        wrap.main([str(path), "--command", command])
    assert servers_in(path) == {"a": SERVER}


def test_a_hand_written_guard_is_not_wrapped_again_and_unwrap_names_the_settings_that_go(cli):
    flags = ["--keep=tail", "--no-retain", "--store", "redis://:hunter2@h"]
    path = with_servers({"a": {"command": "mcp-guard", "args": ["run", *flags, "--", "npx", "-y", "server"]}})
    assert "Nothing changed" in cli("wrap", path)
    assert "went too: --keep tail --no-retain --store\n" in cli("unwrap", path)
    assert servers_in(path) == {"a": SERVER}


@pytest.mark.parametrize(
    ("argv", "reason"),
    [
        (["mcp-guard", "run", "--config", "all.toml"], "on a config file"),
        (["ssh", "host", "mcp-guard", "run", "--", "x"], "inside `ssh`"),
        (["sh", "-c", "cd /x && mcp-guard run --keep tail -- x"], "inside `sh`"),
        (["mcp-guard", "run", "--url", URL, "--header-env", "Key=OUTER"], "OUTER, which the entry does not"),
    ],
)
def test_a_guard_that_cannot_be_taken_out_stays_with_the_reason(argv, reason, cli):
    path = with_servers({"a": {"command": argv[0], "args": argv[1:]}})
    assert "already guarded" in cli("wrap", path)
    assert reason in cli("unwrap", path)
    assert argv_of(servers_in(path)["a"]) == argv


def test_a_header_that_only_the_guard_would_expand_keeps_its_guard(cli):
    entry = {"command": "mcp-guard", "args": ["run", "--url", URL, "--header", "X-Key: ${KEY}"]}
    path = with_servers({"a": entry}, ".zed/settings.json", "context_servers")
    assert "which Zed would not expand" in cli("unwrap", path)
    assert servers_in(path) == {"a": entry}


def test_a_folder_named_like_the_guard_is_not_the_guard(cli):
    path = with_servers({"a": {"command": "uv", "args": ["--directory", "/src/mcp-guard", "run", "x.py"]}})
    assert "Wrapped 1 server" in cli("wrap", path)


def test_a_guard_that_has_moved_is_pointed_out(cli, home):
    path = with_servers({"a": SERVER})
    cli("wrap", path, "--command", f"'{home / 'gone/mcp-guard'}'")
    assert "is gone: unwrap, then wrap again" in cli("wrap", path)


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"command": "npx -y server"}, "holds arguments"),
        ({"command": "/usr/bin/node /srv/x.js"}, "holds arguments"),
        ({"command": "x", "args": "-y"}, "not a list"),
        ({"command": ""}, "names no program"),
        ({"settings": {}}, "no command"),
        (SERVER | {"remote": True}, "another machine"),
        (SERVER | {"sandboxEnabled": True}, "sandbox"),
        (SERVER | {"dev": {"debug": {"type": "node"}}}, "debugger"),
        ({"url": URL}, "OAuth"),
        ({"url": URL, "headers": {"X-Region": "eu"}}, "OAuth"),
        ({"url": URL, "headers": KEY, "oauth": {"clientId": "x"}}, "signs in"),
        ({"url": URL, "headers": KEY, "headersHelper": "get-token"}, "signs in"),
        ({"url": URL, "headers": KEY, "type": "ws"}, "no transport"),
        ({"url": URL, "headers": KEY, "env": {"A": "b"}}, "both a URL and `env`"),
        ({"url": URL, "headers": {"X-Key": ""}}, "no text"),
        ({"url": f"{URL}?k=hunter2", "headers": KEY}, "may hold a secret"),
        ({"url": "https://me:hunter2@example.com/", "headers": KEY}, "may hold a secret"),
        ({"url": "https://example.com/s/hunter2ZmY0NTZhYmNk/mcp", "headers": KEY}, "may hold a secret"),
        ({"url": "https://example.com/${TOKEN}/mcp", "headers": KEY}, "may hold a secret"),
    ],
)
def test_any_other_entry_is_left_as_it_is_with_the_reason(entry, reason, cli):
    path = with_servers({"odd": entry, "plain": SERVER})
    said = cli("wrap", path, "--remote")
    assert reason in said
    assert "hunter2" not in said
    assert "Wrapped 1 server" in said
    assert servers_in(path)["odd"] == entry


@pytest.mark.parametrize(
    ("name", "section", "keys", "transport"),
    [
        (".mcp.json", "mcpServers", {"type": "http"}, "http"),
        (".mcp.json", "mcpServers", {"type": "sse", "env": {}}, "sse"),
        (".cursor/mcp.json", "mcpServers", {}, None),
        (".cursor/mcp.json", "mcpServers", {"type": "streamable-http"}, "http"),
        (".vscode/mcp.json", "servers", {"type": "http", "gallery": True}, "http"),
        (".gemini/settings.json", "mcpServers", {"httpUrl": URL, "timeout": 5}, "http"),
        (".gemini/settings.json", "mcpServers", {"type": "http"}, "http"),
        ("cline_mcp_settings.json", "mcpServers", {"type": "streamableHttp", "disabled": False}, "http"),
        ("cline_mcp_settings.json", "mcpServers", {"transportType": "sse"}, "sse"),
        ("opencode.json", "mcp", {"type": "remote", "oauth": False}, None),
        (".zed/settings.json", "context_servers", {"enabled": True}, None),
    ],
)
def test_remote_moves_headers_into_the_environment_and_unwrap_restores_them(
    name, section, keys, transport, cli
):
    entry = ({} if "httpUrl" in keys else {"url": URL}) | keys | {"headers": KEY}
    path = with_servers({"docs": entry}, name, section)
    assert "which --remote converts" in cli("wrap", path)

    cli("wrap", path, "--remote")
    wrapped = servers_in(path)["docs"]
    assert argv_of(wrapped)[argv_of(wrapped).index("--url") :] == [
        *("--url", URL, *(("--transport", transport) if transport else ())),
        *(
            "--header-env",
            "Authorization=MCP_HEADER_AUTHORIZATION",
            "--header-env",
            "X-Team=MCP_HEADER_X_TEAM",
        ),
    ]
    assert (
        wrapped["environment" if section == "mcp" else "env"]["MCP_HEADER_AUTHORIZATION"] == "Bearer hunter2"
    )
    assert wrapped.keys().isdisjoint({"url", "httpUrl", "headers", "oauth", "transportType"})
    assert wrapped.get("type", "stdio") == ("local" if section == "mcp" else "stdio")

    cli("unwrap", path)
    assert servers_in(path)["docs"] == entry


@pytest.mark.parametrize(
    "keys",
    [
        'bearer_token_env_var = "TOKEN" # mine',
        'http_headers.X-Key = "hunter2" # mine\nhttp_headers."X-Team" = "blue"',
        "tool_timeout_sec = 5 # mine\n\n[mcp_servers.docs.http_headers]\nX-Key = 'hunter2'",
        '[mcp_servers.docs.env_http_headers] # mine\nX-Key = "KEY"',
        'bearer_token_env_var = "T"\nenv_http_headers = { A = "A" } # mine\nhttp_headers = { B = "hunter2" }',
    ],
)
def test_codex_headers_convert_in_any_layout_and_keep_their_comments(keys, cli):
    path = write("config.toml", f'[mcp_servers.docs]\nurl = "{URL}"\n{keys}\n\n[tui]\nx = 1\n')
    original = servers_in(path)
    cli("wrap", path, "--remote")
    wrapped = servers_in(path)["docs"]
    assert wrapped.keys() <= {"command", "args", "env", "env_vars", "tool_timeout_sec"}
    assert "hunter2" not in json.dumps(wrapped["args"])
    cli("unwrap", path)
    assert servers_in(path) == original
    assert "# mine" in path.read_text()


def test_a_token_changed_while_wrapped_is_the_one_restored(cli):
    path = with_servers({"docs": {"url": URL, "headers": KEY}})
    cli("wrap", path, "--remote")
    write(path, path.read_text().replace('"Bearer hunter2"', '"Bearer new", "EXTRA": "1"'))
    cli("unwrap", path)
    headers = KEY | {"Authorization": "Bearer new"}
    assert servers_in(path)["docs"] == {"url": URL, "headers": headers, "env": {"EXTRA": "1"}}


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("config.toml", 'mcp_servers.a = { command = "x", enabled_tools = ["t", @] }', '"read_clipped_a",'),
        ("a.json", '{"mcpServers": {"a": {"command": "x", "includeTools": [@ "t"]}}}', '"read_clipped_a",'),
        (
            ".zed/settings.json",
            '{"context_servers": {"a": {"command": "x"}},'
            ' "agent": {"profiles": {"ask": {"context_servers": {"a": {"tools": {@ "t": true}}}}}}}',
            '"read_clipped_a": true,',
        ),
        (
            "opencode.json",
            '{"mcp": {"a": {"command": ["x"]}}, "permission": {"a_*": "deny", "a_t": "allow", @}}',
            '"a_read_clipped_a": "allow",',
        ),
    ],
)
def test_an_allowlist_that_hides_the_retrieval_tool_is_reported_until_the_line_is_added(
    name, text, line, cli
):
    assert f"would hide the retrieval tool. Add to it: {line}\n" in cli(
        "wrap", write(name, text.replace("@", ""))
    )
    assert "would hide" not in cli("wrap", write(name, text.replace("@", line)))


def test_advice_that_only_works_on_an_unwrapped_file_says_so(cli):
    path = with_servers({"a": SERVER}, ".mcp.json")
    assert "the file, wrap with --command mcp-guard" in cli("wrap", path, "--dry-run")
    assert "the file, unwrap, then wrap with --command mcp-guard" in cli("wrap", path)
    assert "to change that, unwrap first" in cli("wrap", path, "--command", "mcp-guard")
