"""How each client is set up and started, and how its model finds and calls a server's tool."""

import json
import re
import shlex
import time
from pathlib import Path

import pytest

from tests.real_clients import apis
from tests.real_clients.model import conversation
from tests.real_clients.sandbox import MODEL_URL, Sandbox
from tests.support.wire_client import GUARD

PROGRAMS = Path(__file__).parents[2] / ".tools/clients/bin"
KEY = "made-up-key"


class Agent:
    preset = program = form = ""
    """`form` is the client's name for a tool, from a plain key and the tool's own name."""
    prefers_structure = False

    def __init__(self, folder, **variables):
        self.path = PROGRAMS / self.program  # never one from PATH, which may be the developer's own
        if not self.path.exists():
            pytest.fail(f"{self.path} is missing: `make clients` installs it.", pytrace=False)
        self.sandbox = Sandbox(folder, variables)
        self.keys = []
        self._tap = folder / "sent.jsonl"
        script = f'#!/bin/sh\n{shlex.join(GUARD)} "$@" | tee -a {shlex.quote(str(self._tap))}\n'
        self.guard = self.sandbox.write("mcp-guard", script)
        """The guard, with a copy kept of all that it sends to the client."""
        self.guard.chmod(0o755)

    def add(self, key, *command):
        self.keys.append(key)
        self.sandbox.run(self.path, "mcp", "add", *self._adding(key, command))

    def _adding(self, key, command):
        return [key, "--", *command]

    def wrap(self):
        return self.sandbox.run(*GUARD, "wrap", "--client", self.preset, "--command", self.guard)

    def last_sent(self):
        """The latest result that a guard gave to the client."""
        return json.loads(self._tap.read_bytes().splitlines()[-1])["result"]

    def call(self, model, name, arguments):
        """Call a tool, which must be one that the client offers to its model."""
        for _ in range(30):  # a deferred tool's server may still be starting
            if name in model.tools or not self.search(model, name):
                break
            time.sleep(0.3)
        assert name in model.tools
        return model.call(name, arguments)

    def search(self, model, name):
        """Ask for a tool that the client offers only on request. False if it has no such tools."""
        return False

    def _start(self, *arguments):
        return conversation(self.sandbox, self.api, self.path, *arguments)


class ClaudeCode(Agent):
    preset, program, form, api = "claude-code", "claude", "mcp__{}__{}", apis.AnthropicMessages()
    prefers_structure = True

    def __init__(self, folder):
        super().__init__(
            folder,
            ANTHROPIC_BASE_URL=MODEL_URL,
            ANTHROPIC_API_KEY=KEY,
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        )

    def converse(self, *flags, approved=True):
        rules = ["--allowedTools", *(f"mcp__{key}" for key in self.keys)] if approved else []
        return self._start("-p", "go", "--permission-mode", "default", *flags, *rules)

    def search(self, model, name):
        model.call("ToolSearch", {"query": f"select:{name}"})
        return True


class Codex(Agent):
    """By default on the one model that calls tools itself, and not from a script."""

    preset, program, form, api = "codex", "codex", "mcp__{}__{}", apis.OpenAiResponses()
    prefers_structure = True

    def __init__(self, folder):
        super().__init__(folder, MOCK_KEY=KEY)
        self.sandbox.write(
            ".codex/config.toml",
            'model_provider = "mock"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n'
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{MODEL_URL}/v1"\n'
            'env_key = "MOCK_KEY"\nwire_api = "responses"\n',
        )

    def converse(self, *, scripts=False):
        waits = [word for key in self.keys for word in ("-c", f"mcp_servers.{key}.required=true")]
        model = [] if scripts else ["-m", "gpt-5.5"]
        return self._start("exec", "--skip-git-repo-check", *model, *waits, "go")

    def search(self, model, name):
        model.call("tool_search", {"query": re.sub("_+", " ", name), "limit": 20})
        return True


class Gemini(Agent):
    preset, program, form, api = "gemini", "gemini", "mcp_{}_{}", apis.GeminiContent()

    def __init__(self, folder):
        super().__init__(
            folder, GOOGLE_GEMINI_BASE_URL=MODEL_URL, GEMINI_API_KEY=KEY, GEMINI_CLI_TRUST_WORKSPACE="true"
        )
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"disableLoopDetection": True},
        }
        self.sandbox.write(".gemini/settings.json", json.dumps(settings))

    def _adding(self, key, command):
        return [key, command[0], "--", *command[1:]]

    def converse(self, *, approved=True):
        return self._start(
            "-m", "gemini-2.5-pro", "-p", "go", "--approval-mode", "yolo" if approved else "default"
        )


class Opencode(Agent):
    preset, program, form, api = "opencode", "opencode", "{}_{}", apis.AnthropicMessages()

    def __init__(self, folder):
        super().__init__(folder, OPENCODE_DISABLE_MODELS_FETCH="1", OPENCODE_DISABLE_AUTOUPDATE="1")
        provider = {"anthropic": {"options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": KEY}}}
        self.sandbox.write(".config/opencode/opencode.json", json.dumps({"provider": provider}))

    def _adding(self, key, command):
        return ["--pure", key, "--", *command]

    def converse(self):
        return self._start("run", "--pure", "--title", "t", "-m", "anthropic/claude-sonnet-4-5", "go")


class Cline(Agent):
    preset, program, form, api = "cline", "cline", "{}__{}", apis.OpenAiChat()

    def __init__(self, folder):
        super().__init__(folder, CLINE_TELEMETRY_DISABLED="1", CLINE_NO_AUTO_UPDATE="1")
        provider = ("-p", "openai-compatible", "-k", KEY, "-m", "gpt-4o", "-b", f"{MODEL_URL}/v1")
        self.sandbox.run(self.path, "auth", *provider)

    def _adding(self, key, command):
        return ["--yes", key, "--", *command]

    def converse(self):
        return self._start("--compaction", "off", "go now")


AGENTS = [ClaudeCode, Codex, Gemini, Opencode, Cline]
