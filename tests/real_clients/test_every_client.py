"""What reaches the model in each client. All the tests of one client share one conversation."""

import itertools
import json
from bisect import bisect_right

import pytest

from mcp_guard.clients.limits import PRESETS
from mcp_guard.clients.registry import CLIENTS
from mcp_guard.clients.tool_names import preset_for
from tests.real_clients.agents import AGENTS
from tests.real_clients.results import ESCAPES, LIST, LOG, ROWS, is_uncut, next_call, of_size, strings, text
from tests.real_clients.sandbox import SHELL_VARIABLE
from tests.support.wire_client import RAW_SERVER

pytestmark = pytest.mark.clients

LONG_KEYS = ["a-rather-long-key-for-a-company-wide-server", "k" * 50]
LARGE = {
    "log": text(LOG),
    "list": text(LIST),
    "structured": text(LIST, structuredContent={"rows": ROWS}),
    "structured text": text(LOG, structuredContent={"content": LOG}),
    "error": text(LOG, isError=True),
    "short lines": text("".join(f"{n % 97}\n" for n in range(300_000))),
    "escapes": text(ESCAPES),
    "escapes in JSON": text(json.dumps(ESCAPES.split("\n"), ensure_ascii=False)),
}
SHAPES = {
    "log": lambda size: text(of_size(size)),
    "error": lambda size: text(of_size(size), isError=True),
    "short lines": lambda size: text(of_size(size, "1\n" * size)),
    "escapes": lambda size: text(of_size(size, ESCAPES)),
    "many blocks": lambda size: {
        "content": [{"type": "text", "text": f"block {n:04}"} for n in range(size // 10)]
    },
}
NEVER_CUT = {("gemini", "error"), ("gemini", "many blocks"), ("opencode", "error")}


class Chat:
    def __init__(self, agent, model):
        self.agent, self.model, self.limits = agent, model, PRESETS[agent.preset]
        self._numbers = itertools.count()

    def get(self, result, key="guarded"):
        """Have a server give this result, and give what the model sees of it."""
        path = self.agent.sandbox.write(f"result-{next(self._numbers)}.json", json.dumps(result))
        name = self.agent.form.format(key.replace("-", "_") if self.agent.preset == "codex" else key, "reply")
        return self.agent.call(self.model, name, {"path": str(path)})

    def uncut(self, seen):
        """Check that the model got all that the guard last sent, and give that."""
        sent = self.agent.last_sent()
        assert is_uncut(self.agent, sent, seen), f"{len(seen)} characters: {seen[:300]} ... {seen[-300:]}"
        return sent

    def retrieve(self, tool, arguments):
        """Make a retrieval that must succeed and arrive uncut, and give its text."""
        sent = self.uncut(self.agent.call(self.model, tool, arguments))
        assert not sent.get("isError"), sent
        return "\n".join(block["text"] for block in sent["content"])

    def largest_within_limits(self, shape):
        def load(size):
            result = shape(size)
            texts = [block["text"].encode() for block in result["content"]]
            return self.limits.load(texts, is_error="isError" in result)

        return bisect_right(range(1 << 16), 1, key=load) - 1


@pytest.fixture(scope="module", params=AGENTS, ids=lambda agent: agent.preset)
def chat(request, tmp_path_factory):
    agent = request.param(tmp_path_factory.mktemp(request.param.preset))
    for key in ("guarded", *LONG_KEYS):
        agent.add(key, *RAW_SERVER)
    assert "Wrapped 3 servers" in agent.wrap()
    agent.add("bare", *RAW_SERVER, "--log", agent.sandbox.home / "received.jsonl")
    with agent.converse() as model:
        yield Chat(agent, model)


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_result_and_its_pages_arrive_uncut(chat, kind):
    seen = chat.get(LARGE[kind])
    chat.uncut(seen)
    tool, arguments = next_call(seen)
    assert chat.retrieve(tool, arguments)
    largest = {"id": arguments["id"], "part": "text", "limit": 1_000_000}
    assert LARGE[kind]["content"][0]["text"][:500] in chat.retrieve(tool, {**largest, "offset": 0})
    assert chat.retrieve(tool, {**largest, "grep": "1"})


@pytest.mark.parametrize("shape", SHAPES)
def test_the_preset_states_the_clients_own_limit(chat, shape):
    size = chat.largest_within_limits(SHAPES[shape])
    under, over = SHAPES[shape](size), SHAPES[shape](size * 3 // 2)
    assert is_uncut(chat.agent, under, chat.get(under, "bare"))
    assert is_uncut(chat.agent, over, chat.get(over, "bare")) == ((chat.agent.preset, shape) in NEVER_CUT)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_result_just_under_the_limit_is_whole_and_one_just_over_has_a_notice(chat, shape):
    size = min(chat.limits.cap, chat.largest_within_limits(SHAPES[shape]))
    under = SHAPES[shape](size)
    sent = chat.uncut(chat.get(under))
    assert (
        sent["content"] == under["content"] or shape == "many blocks"
    )  # their framing counts against the cap
    seen = chat.get(SHAPES[shape](size + 10))
    chat.uncut(seen)
    assert chat.retrieve(*next_call(seen))


@pytest.mark.parametrize(
    ("program", "answer"),
    [("length", "60000"), (".[59999].name", "customer 59999"), ("[.[-2:][].id]", "[59998,59999]")],
    ids=["number", "string", "list"],
)
def test_an_answer_of_jq_reaches_the_model(chat, program, answer):
    tool, arguments = next_call(chat.get(LARGE["list"]))
    assert answer in chat.retrieve(tool, {"id": arguments["id"], "jq": program})


@pytest.mark.parametrize("key", LONG_KEYS, ids=len)
def test_a_long_key_leaves_the_retrieval_tool_a_name_that_model_apis_take(chat, key):
    tool, arguments = next_call(chat.get(LARGE["log"], key))
    assert len(tool) <= (128 if chat.agent.preset == "codex" else 64)
    assert "ERROR disk 4500 is full" in chat.retrieve(tool, {"id": arguments["id"], "grep": "ERROR"})


def test_the_client_has_the_name_and_passes_on_the_variables_that_we_know_of(chat):
    lines = map(json.loads, (chat.agent.sandbox.home / "received.jsonl").read_text().splitlines())
    hello = next(line["params"] for line in lines if line["method"] == "initialize")
    assert preset_for(hello["clientInfo"]["name"]) == chat.agent.preset
    seen = chat.agent.call(chat.model, chat.agent.form.format("bare", "process"), {})
    assert (SHELL_VARIABLE in seen) == CLIENTS[chat.agent.preset].inherits_environment


def test_what_the_model_gets_of_3_mb_with_and_without_the_guard(chat, capsys):
    """It prints the client's rows for docs/clients.md. It comes last, as it may fill the conversation."""

    def describe(seen):
        errors = strings(seen).count("ERROR disk")
        return f"{len(seen.encode()) / 1000:,.1f} KB" + (f", {errors} of 5" if errors else "")

    kinds = ("log", "list", "error")
    guarded = [chat.get(LARGE[kind]) for kind in kinds]
    bare = [chat.get(LARGE[kind], "bare") for kind in kinds]
    assert all(next_call(seen) and len(seen) < 11_000 for seen in guarded)
    with capsys.disabled():
        for way, row in (("alone", bare), ("guarded", guarded)):
            print(f"\n| {chat.agent.preset}, {way} | {' | '.join(map(describe, row))} |", end="")
