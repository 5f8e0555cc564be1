import json
import shlex
import subprocess
from pathlib import Path

import pytest

from mcp_guard.config.load import MARKER
from tests.config.reading import read, refusal, server
from tests.support.wire_client import GUARD


def table(*argv):
    return f"[servers.a]\ncommand = {json.dumps(argv[0])}\nargs = {json.dumps(argv[1:])}"


@pytest.mark.parametrize(
    "line",
    [
        "mcp-guard run --config guard.toml",
        "python -m mcp_guard run --client zed --config=./guard.toml",
        "uv run mcp-guard run --config guard.toml",
    ],
)
def test_a_file_that_starts_the_guard_on_itself_is_refused(line):
    assert refusal("", table(*line.split())).startswith("guard.toml: servers.a starts mcp-guard on this same")


@pytest.mark.parametrize(
    "line",
    [
        "mcp-guard run --config other.toml",
        "mcp-guard run --config guard.toml -- a",
        "x run --config guard.toml",
    ],
)
def test_commands_that_only_look_like_it_are_run(line):
    assert server("", table(*line.split())).target.argv == tuple(line.split())


def test_the_entry_by_which_a_client_started_us_is_left_out():
    servers = {
        "all": {"command": "mcp-guard", "args": ["run", "--config", "mcp.json"]},
        "a": {"command": "a"},
    }
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    assert server("--config mcp.json").name == "a"


def test_a_guard_that_a_script_starts_on_the_same_file_stops_at_once():
    Path("start.sh").write_text(shlex.join([*GUARD, "check", "--config", "guard.toml"]))
    command = server("", table("sh", "start.sh")).target
    inner = subprocess.run(command.argv, env=command.env, capture_output=True, text=True, timeout=60)
    assert inner.returncode == 2
    assert "starts mcp-guard on this same file" in inner.stderr


def test_a_circle_through_two_files_is_noticed_but_a_wrapped_server_below_is_not(monkeypatch):
    Path("second.toml").write_text(table("script"))
    monkeypatch.setenv(MARKER, server("", table("script")).target.env[MARKER])
    monkeypatch.setenv(MARKER, server("--config second.toml").target.env[MARKER])
    assert "this same file" in refusal("--config guard.toml")
    assert read("--config guard.toml -- real").servers[0].target.argv == ("real",)
