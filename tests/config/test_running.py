"""What a config says is what a running guard and its real child do."""

import json
import os
from pathlib import Path

import pytest

from tests.support.wire_client import GUARD, RAW_SERVER, WireClient, guarded, text_bytes, texts

LAUNCH = f"command = {json.dumps(RAW_SERVER[0])}\nargs = {json.dumps(RAW_SERVER[1:])}"


@pytest.mark.parametrize("from_the_file", [False, True])
def test_limits_hidden_tools_and_the_environment_follow_the_file(from_the_file):
    Path("guard.toml").write_text(f"""
        tools.die.hidden = true
        tools."te*".preview_bytes = "2KB"
        [servers.mine]
        {LAUNCH if from_the_file else ""}
        env.ADDED = "${{MINE}}"
        [servers.other]
        {LAUNCH}
        env.ADDED = "${{OTHERS}}"
    """)
    upstream, prefix = ([], "mine__") if from_the_file else (["--", *RAW_SERVER], "")
    command = [*GUARD, "run", "--client", "codex", "--name", "mine", "--config", "guard.toml", *upstream]
    environment = {**os.environ, "MINE": "m", "OTHERS": "o", "MCP_GUARD_KEEP": "head"}
    with WireClient(command, env=environment) as client:
        client.initialize()
        tools = {tool["name"] for tool in client.request("tools/list")["result"]["tools"]}
        clipped = client.call(f"{prefix}text", size=50_000)["result"]
        child = json.loads(texts(client.call(f"{prefix}process")["result"])[0])["env"]
    assert {f"{prefix}text", f"{prefix}die", "read_clipped_mine"} - tools == {f"{prefix}die"}
    assert 1500 < text_bytes(clipped) <= 2000
    assert [child.get(name) for name in ("ADDED", "MINE", "OTHERS", "MCP_GUARD_KEEP")] == [
        "m",
        "m",
        None,
        None,
    ]


def test_a_bad_value_reaches_the_client_and_is_one_line_on_stderr():
    cause = "--keep should be 'auto', 'head', 'tail' or 'ends', not 'middle'"
    with guarded("--keep", "middle") as client:
        assert cause in client.initialize()["error"]["message"]
        client.process.stdin.close()
        assert client.process.wait(30) == 2
        assert client.stderr == f"mcp-guard: {cause}\n"
