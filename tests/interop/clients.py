"""Every real client, by name: the Python SDK's, and the TypeScript SDK's in ts_client.mjs."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.interop.programs import program
from tests.support.sdk_client import ANSWERS, RequestFailed, SteppedClient, python_client

PYTHON = ["python-legacy", "python-auto"]
TYPESCRIPT = ["ts1", "ts2-legacy", "ts2-auto"]
EVERY_CLIENT = PYTHON + TYPESCRIPT
"""An `auto` client tries the stateless era first; the others open with the handshake."""


class TypeScriptClient(SteppedClient):
    def __init__(self, process):
        super().__init__()
        self._process = process
        self.greeting = self._read_answer()

    def request(self, method, params=None, **options):
        step = {"method": method, "params": params, **options}
        self._process.stdin.write(json.dumps(step).encode() + b"\n")
        self._process.stdin.flush()
        return self._read_answer()

    def start_call(self, tool, /, **arguments):
        self.request("tools/call", {"name": tool, "arguments": arguments}, progress=True, detach=True)
        return lambda: self.request("cancel")

    def call_as_task(self, tool, /, **arguments):
        """For ts1. Reports `taskCreated` and `taskStatus` events on the way."""
        return self.request("tools/call", {"name": tool, "arguments": arguments}, task=True)

    def _read_answer(self):
        while "event" in (line := self._read_line()):
            self._events.append(line["event"])
        if "error" in line:
            raise RequestFailed(**line["error"])
        return line["result"]

    def _next_event(self):
        return self._read_line()["event"]

    def _read_line(self):
        line = self._process.stdout.readline()
        assert line, "the TypeScript client ended; see its stderr"
        return json.loads(line)


@contextmanager
def typescript_client(target, flavour):
    setup = json.dumps({"flavour": flavour, "target": target, "answers": ANSWERS})
    command = [program("node"), Path(__file__).with_name("ts_client.mjs"), setup]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield TypeScriptClient(process)
        finally:
            try:
                process.communicate(timeout=20)
            finally:
                process.kill()


def connect(name, target):
    """A context manager of a connected client. `target` is a command as a list, or a /mcp or /sse URL."""
    if name in PYTHON:
        return python_client(target, name.removeprefix("python-"))
    return typescript_client(target, name)
