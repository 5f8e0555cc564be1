"""What only one client does."""

import base64
import io
import json
import random
import re

import pytest
from PIL import Image

from tests.interop.programs import program
from tests.real_clients.agents import ClaudeCode, Codex, Gemini
from tests.real_clients.results import LIST, LOG, ROWS, is_uncut, next_call, of_size, text
from tests.support.wire_client import GUARD, RAW_SERVER

pytestmark = pytest.mark.clients


def stored(agent, result):
    """The arguments with which the server's `reply` gives this result."""
    return {"path": str(agent.sandbox.write("result.json", json.dumps(result)))}


def test_a_script_in_codex_gets_the_true_answers_with_and_without_a_preset(tmp_path):
    codex = Codex(tmp_path)
    codex.add("preset", *RAW_SERVER)
    codex.wrap()
    codex.add("plain", *GUARD, "run", "--", *RAW_SERVER)
    errors = [line for line in LOG.splitlines() if "ERROR" in line]
    with codex.converse(scripts=True) as model:

        def answer(key, result, expression):
            call = f"const r = await tools.mcp__{key}__reply({json.dumps(stored(codex, result))});"
            return json.loads(model.call("exec", f"{call} text({expression})").splitlines()[-1])

        for key in codex.keys:
            assert answer(key, text(LIST), "JSON.parse(r.content[0].text).length") == len(ROWS)
            lines = "r.content[0].text.split('\\n')"
            assert answer(key, text(LOG), f"{lines}.filter(line => line.includes('ERROR'))") == errors


def test_an_id_works_after_claude_code_continues_a_conversation(tmp_path):
    claude = ClaudeCode(tmp_path)
    claude.add("logs", *RAW_SERVER)
    claude.wrap()
    with claude.converse() as model:
        tool, arguments = next_call(claude.call(model, "mcp__logs__reply", stored(claude, text(LOG))))
        model.finish()
    with claude.converse("--continue") as model:
        assert arguments["id"] in json.dumps(model.request)
        assert "ERROR disk 40500 is full" in claude.call(
            model, tool, {"id": arguments["id"], "grep": "ERROR"}
        )


def test_an_image_reaches_claude_codes_model_as_an_image_and_never_as_text(tmp_path):
    claude, png = ClaudeCode(tmp_path), io.BytesIO()
    Image.frombytes("RGB", (185, 185), random.Random(1).randbytes(185 * 185 * 3)).save(png, "PNG")
    path = claude.sandbox.project / "noise.png"
    path.write_bytes(png.getvalue())
    claude.add("files", program("mcp-server-filesystem"), claude.sandbox.project)
    claude.wrap()
    with claude.converse() as model:
        seen = claude.call(model, "mcp__files__read_media_file", {"path": str(path)})
        assert not re.search(r"[A-Za-z0-9+/]{200}", seen)
        assert json.dumps(model.request).count(base64.b64encode(png.getvalue()).decode()) == 1


def test_a_tool_that_lifts_claude_codes_limit_arrives_whole(tmp_path):
    claude, result = ClaudeCode(tmp_path), text(of_size(120_000))
    meta = {"anthropic/maxResultSizeChars": 200_000}
    tools = [{"name": "whole", "inputSchema": {"type": "object"}, "_meta": meta, "result": result}]
    claude.add("docs", *RAW_SERVER, "--tools", claude.sandbox.write("tools.json", json.dumps(tools)))
    claude.wrap()
    with claude.converse() as model:
        assert is_uncut(claude, result, claude.call(model, "mcp__docs__whole", {}))


@pytest.mark.parametrize(
    ("client", "place", "keys"),
    [
        (ClaudeCode, ".claude/settings.json", ("permissions", "allow")),
        (Gemini, ".gemini/settings.json", ("tools", "allowed")),
    ],
    ids=["claude-code", "gemini"],
)
def test_the_line_that_wrap_names_approves_the_retrieval_tool(client, place, keys, tmp_path):
    agent = client(tmp_path)
    path, reply = agent.sandbox.home / place, agent.form.format("logs", "reply")

    def approve(*tools):
        others = json.loads(path.read_text()) if path.exists() else {}
        agent.sandbox.write(place, json.dumps({**others, keys[0]: {keys[1]: tools}}))

    def can_retrieve():
        with agent.converse(approved=False) as model:
            tool, arguments = next_call(agent.call(model, reply, stored(agent, text(LOG))))
            agent.search(model, tool)
            return "ERROR disk" in model.call(tool, {"id": arguments["id"], "grep": "ERROR"})

    agent.add("logs", *RAW_SERVER)
    approve(reply)
    line = re.search(r'Add to it: "(.+)",', agent.wrap())[1]
    assert not can_retrieve()
    approve(reply, line)
    assert can_retrieve() and "Add to it" not in agent.wrap()


def test_a_server_that_gemini_has_disabled_is_not_started_from_its_config(tmp_path):
    gemini = Gemini(tmp_path)
    for key in ("on", "Off"):
        gemini.add(key, *RAW_SERVER)
    gemini.sandbox.write(".gemini/mcp-server-enablement.json", '{"off": {"enabled": false}}')
    with gemini.converse() as model:
        assert "mcp_on_text" in model.tools and "mcp_Off_text" not in model.tools
    said = gemini.sandbox.run(*GUARD, "check", "--config", ".gemini/settings.json")
    assert said.startswith("on: ok") and "1 server ok" in said


def test_check_finds_what_claude_code_added_from_inside_a_repository(tmp_path):
    claude = ClaudeCode(tmp_path)
    claude.sandbox.run("git", "init", "--quiet", tmp_path)
    claude.add("logs", *RAW_SERVER)
    assert f"(in {tmp_path})" in claude.wrap()
    assert "logs: ok" in claude.sandbox.run(*GUARD, "check", "--client", "claude-code")
