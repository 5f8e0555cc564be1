"""A client on the raw stdio wire, for what an SDK would hide or refuse to send."""

import itertools
import json
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

GUARD = [sys.executable, "-m", "mcp_guard"]
RAW_SERVER = [sys.executable, str(Path(__file__).with_name("raw_server.py"))]
STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


class WireClient:
    def __init__(self, command, **popen):
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed in __exit__
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr, **popen
        )
        self.unclaimed = []
        """Messages that arrived while `answer` waited for another."""
        self._ids = itertools.count(1)
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(b"")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.terminate()
        self.process.wait(15)
        self._reader.join(5)
        self.process.stdout.close()
        self._stderr.close()

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode()

    def write(self, message):
        self.process.stdin.write(
            (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"
        )
        self.process.stdin.flush()

    def read_line(self, timeout=30):
        """The next line without its end, or b"" once stdout has closed."""
        return self._lines.get(timeout=timeout).removesuffix(b"\n")

    def read(self):
        return json.loads(self.read_line())

    def notify(self, method, params=None):
        self.write({"jsonrpc": "2.0", "method": method, "params": params or {}})

    def send(self, method, params=None):
        request_id = next(self._ids)
        self.write({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}})
        return request_id

    def answer(self, request_id):
        while True:
            for message in self.unclaimed:
                if isinstance(message, dict) and "method" not in message and message.get("id") == request_id:
                    self.unclaimed.remove(message)
                    return message
            self.unclaimed.append(self.read())

    def request(self, method, params=None):
        return self.answer(self.send(method, params))

    def send_call(self, tool, /, **arguments):
        return self.send("tools/call", {"name": tool, "arguments": arguments})

    def call(self, tool, /, **arguments):
        """The whole response to one tool call."""
        return self.answer(self.send_call(tool, **arguments))

    def initialize(self, revision="2025-11-25", capabilities=None):
        client = {"name": "test", "version": "0"}
        params = {"protocolVersion": revision, "capabilities": capabilities or {}, "clientInfo": client}
        response = self.request("initialize", params)
        self.notify("notifications/initialized")
        return response


def guarded(*flags, server=RAW_SERVER, **popen):
    return WireClient([*GUARD, "run", *flags, "--", *server], **popen)


def texts(result):
    """The text that counts against the cap, block by block."""
    holders = [
        block.get("resource", {}) if block["type"] == "resource" else block for block in result["content"]
    ]
    return [holder["text"] for holder in holders if "text" in holder]


def text_bytes(result):
    return sum(len(text.encode()) for text in texts(result))


def prefix_shown(result):
    """What a clipped result shows up to its first cut. The notice stands before it."""
    return texts(result)[1].partition("[mcp-guard: ")[0]
