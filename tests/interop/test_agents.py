"""The library with real agent frameworks and model SDKs, which have an environment of their own."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mcp_guard import Clipper, shrink_history
from tests.interop.programs import program
from tests.support.histories import FORMS
from tests.support.raw_server import log_text
from tests.support.side_by_side import next_call
from tests.test_docs import ROOT, fenced

pytestmark = pytest.mark.interop

BUILD = """
def run_build():
    lines = [f"step {n} compiled module_{n}.c with no warnings at all" for n in range(1, 56_000)]
    lines[30_000] = "error: cannot find -lssl"
    return "\\n".join(lines)
"""
MODELS = {
    "agents": "import agents, openai\nmodel = agents.OpenAIChatCompletionsModel('m', openai.AsyncOpenAI())",
    "pydantic_ai": "from pydantic_ai.models.openai import OpenAIChatModel\nmodel = OpenAIChatModel('m')",
    "langchain": "from langchain_openai import ChatOpenAI\nmodel = ChatOpenAI(model='m')",
}
VALIDATE = """
import json, sys
import anthropic.types, openai.types.chat, openai.types.responses
from pydantic import TypeAdapter

kind = {
    "chat": openai.types.chat.ChatCompletionMessageParam,
    "responses": openai.types.responses.ResponseInputItemParam,
    "anthropic": anthropic.types.MessageParam,
}[sys.argv[1]]

def consumed(value):
    # These types hold iterables, which are validated only as they are read.
    if isinstance(value, dict):
        return {key: consumed(item) for key, item in value.items()}
    return [*map(consumed, value)] if hasattr(value, "__iter__") and not isinstance(value, str) else value

adapter = TypeAdapter(list[kind])
print(json.dumps(consumed(adapter.validate_python(json.load(sys.stdin)))))
"""


def run(source, *arguments, stdin="", **variables):
    environment = {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], **variables}
    command = [program("agents-python"), "-c", source, *arguments]
    return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)


def next_message(results):
    """The model runs the build, reads one line of it, and repeats that line."""
    if len(results) == 2:
        return {"role": "assistant", "content": results[1]}
    name, arguments = "build", {}
    if results:
        name, arguments = next_call(results[0])
        arguments = {"id": arguments["id"], "line": 41_234, "end_line": 41_234}
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "tool_calls": [{"id": f"call_{name}", "type": "function", "function": function}],
    }


@pytest.fixture
def model():
    class ScriptedModel(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.results = [
                message["content"] for message in request["messages"] if message["role"] == "tool"
            ]
            choice = {"index": 0, "message": next_message(server.results), "finish_reason": "stop"}
            body = json.dumps(
                {"id": "a", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
            )
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("framework", MODELS)
def test_the_manuals_example_gives_the_model_a_preview_and_then_one_line(framework, model):
    [example] = [
        code for code in fenced(ROOT / "docs/library.md", "python") if code.startswith(f"from {framework}")
    ]
    done = run(
        f"{BUILD}\n{MODELS[framework]}\n{example}",
        OPENAI_BASE_URL=f"http://127.0.0.1:{model.server_port}/v1",
        OPENAI_API_KEY="made-up",
        OPENAI_AGENTS_DISABLE_TRACING="1",
    )
    assert done.returncode == 0, done.stderr
    preview, line = model.results
    assert len(preview) <= 8192 and "of 3" in preview and "cannot find -lssl" in preview
    assert line.startswith("step 41234 compiled module_41234.c with no warnings at all\n")
    assert line in done.stdout


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
def test_a_shrunk_history_is_valid_by_the_sdks_own_request_types(form):
    history = [item for n in range(4) for item in form(n, {"text": "x" * 9000}, log_text(9000))]
    with Clipper() as clipper:
        shrunk = shrink_history(history, max_argument_bytes=200, max_result_bytes=1500, clipper=clipper)
    assert shrunk != history
    done = run(VALIDATE, form.__name__, stdin=json.dumps(shrunk))
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == shrunk  # validation drops a key that it does not know
    spoilt = json.dumps(shrunk).replace('"name": "run"', '"name": 5')
    assert run(VALIDATE, form.__name__, stdin=spoilt).returncode != 0
