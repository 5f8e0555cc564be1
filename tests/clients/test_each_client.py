import json
import os
import re
from pathlib import Path

import pytest

from mcp_guard.clients.limits import PRESETS
from mcp_guard.clients.registry import CLIENTS
from tests.clients.files import REALISTIC, argv_of, install, servers_in, with_servers, write
from tests.config.reading import read
from tests.support.sdk_process import sdk_server
from tests.support.wire_client import RAW_SERVER, WireClient, text_bytes, texts

CAPS = {
    "claude-code": 40_000,
    "claude-desktop": 131_072,
    "cline": 7_500,
    "codex": 36_000,
    "cursor": 36_000,
    "gemini": 36_000,
    "opencode": 48_000,
    "vscode": 7_500,
    "zed": 131_072,
}
# What each client expands. The others expand nothing.
VARIABLES = {
    "claude-code": r"\$\{(\w+)(?::-[^}]*)?\}",
    "cline": r"\$\{env:(\w+)\}",
    "cursor": r"\$\{env:(\w+)\}",
    "gemini": r"\$(\w+)",
    "opencode": r"\{env:(\w+)\}",
    "vscode": r"\$\{(?:env|input):(\w+)\}",
}
SAVED_AS = {
    "plain": lambda text: text,
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM, CRLF and no last line end": lambda text: "\ufeff" + text.rstrip().replace("\n", "\r\n"),
}
EXAMPLES = {path.stem: path for path in (Path(__file__).parents[2] / "configs/clients").iterdir()}


def start_as(client, entry, values):
    """With the client's variables filled in, a short PATH, and little else in the environment."""

    def expand(text):
        return re.sub(VARIABLES[client], lambda name: values[name[1]], text) if client in VARIABLES else text

    launch = entry.get("transport", entry)
    env = {name: os.environ[name] for name in ("HOME", "USERPROFILE", "SYSTEMROOT") if name in os.environ}
    env |= {"PATH": os.defpath} | {name: values[name] for name in launch.get("env_vars", [])}
    env |= {name: expand(value) for name, value in launch.get("env", launch.get("environment", {})).items()}
    return WireClient([expand(word) for word in argv_of(entry)], env=env)


def test_every_client_has_a_preset_an_example_and_a_test():
    assert set(CLIENTS) == set(PRESETS) == set(EXAMPLES) == set(REALISTIC) == set(CAPS)


@pytest.mark.parametrize("client", CAPS)
def test_a_wrapped_server_gets_the_presets_cap_and_preview_and_unwraps_to_the_same_bytes(client, home, cli):
    path, cap = install(home, client), CAPS[client]
    original = path.read_bytes()
    cli("wrap", "--client", client)

    values = {"NOTES": str(home), "SECRET": "hunter2", "key": "hunter2"}
    with start_as(client, servers_in(path)["logs"], values) as server:
        server.initialize()
        assert "read_clipped_logs" in [
            tool["name"] for tool in server.request("tools/list")["result"]["tools"]
        ]
        assert text_bytes(server.call("text", size=cap)["result"]) == cap
        clipped = server.call("text", size=cap * 10)["result"]
        assert text_bytes(clipped) <= min(cap, 8192)
        assert "read_clipped_logs" in texts(clipped)[0] and "line 0000000" in texts(clipped)[1]
        assert json.loads(texts(server.call("process")["result"])[0])["env"]["API_KEY"] == "hunter2"
    assert (home / "seen.log").exists() == (client in VARIABLES and client != "cline")

    cli("unwrap", "--client", client)
    assert path.read_bytes() == original


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("client", CAPS)
def test_however_a_file_was_saved_wrap_only_adds_text_and_unwrap_removes_it(client, saved_as, home, cli):
    path = install(home, client, SAVED_AS[saved_as])
    original, before = path.read_bytes(), argv_of(servers_in(path)["logs"])

    cli("wrap", path, "--command", "mcp-guard")
    wrapped = path.read_bytes()
    key = ["--entry", "logs"] if client in ("claude-code", "cline", "codex", "gemini", "opencode") else []
    guard = ["mcp-guard", "run", "--client", client, "--name", "logs", *key, "--"]
    assert argv_of(servers_in(path)["logs"]) == guard + before
    assert wrapped.startswith(original[:4])
    assert wrapped.count(b"\r\n") == (wrapped.count(b"\n") if "CRLF" in saved_as else 0)
    assert all(comment in wrapped for comment in re.findall(rb"(?:// |/\* |# )[\w ]+", original))

    assert cli("wrap", path).endswith("Nothing changed.\n")
    assert path.read_bytes() == wrapped
    cli("unwrap", path)
    assert path.read_bytes() == original


def test_a_converted_url_entry_sends_its_header_and_is_capped(cli):
    with sdk_server("http") as url:
        entry = {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${SECRET}"}}
        path = with_servers({"docs": entry}, ".mcp.json")
        cli("wrap", path, "--remote")
        with start_as("claude-code", servers_in(path)["docs"], {"SECRET": "hunter2"}) as server:
            server.initialize()
            assert texts(server.call("header", name="authorization")["result"]) == ["Bearer hunter2"]
            assert 0 < text_bytes(server.call("text", size=400_000)["result"]) <= 8192


def test_a_converted_codex_entry_sends_all_three_kinds_of_header(cli):
    with sdk_server("http") as url:
        keys = 'bearer_token_env_var = "A"\nenv_http_headers = { X-B = "B" }\nhttp_headers = { X-C = "c" }'
        path = write("config.toml", f'[mcp_servers.docs]\nurl = "{url}"\n{keys}\n')
        cli("wrap", path, "--remote")
        with start_as("codex", servers_in(path)["docs"], {"A": "a", "B": "b"}) as server:
            server.initialize()
            seen = [
                texts(server.call("header", name=name)["result"]) for name in ("authorization", "x-b", "x-c")
            ]
    assert seen == [["Bearer a"], ["b"], ["c"]]


def test_a_server_with_an_awkward_name_starts_and_lists_the_tool_that_the_hint_names(cli):
    entry = {"command": RAW_SERVER[0], "args": RAW_SERVER[1:], "includeTools": ["text"]}
    path = with_servers({"-Café $HOME (work) with a long name": entry}, ".gemini/settings.json")
    tool = re.search(r'Add to it: "(.+)",', cli("wrap", path))[1]
    with start_as("gemini", *servers_in(path).values(), {}) as server:
        server.initialize()
        assert tool in [tool["name"] for tool in server.request("tools/list")["result"]["tools"]]


@pytest.mark.parametrize("client", CAPS)
def test_each_example_loads_and_is_what_wrap_would_write(client, cli, monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "token")
    monkeypatch.setenv("MCP_HEADER_AUTHORIZATION", "Bearer token")
    example = servers_in(EXAMPLES[client])
    whole = read(["--config", str(EXAMPLES[client])])
    assert [server.name for server in whole.servers] == list(example)
    for name, entry in example.items():
        config = read(argv_of(entry)[2:])
        assert (config.settings.client, config.retrieval_tool) == (client, f"read_clipped_{name}")

    copy = write(EXAMPLES[client].name, EXAMPLES[client].read_text("utf-8"))
    cli("unwrap", copy, "--client", client)
    assert "mcp-guard" not in json.dumps(servers_in(copy))
    said = cli("wrap", copy, "--client", client, "--remote", "--command", argv_of(entry)[0])
    assert servers_in(copy) == example
    assert "would hide" not in said
