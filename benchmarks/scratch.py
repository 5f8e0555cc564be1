"""A scratch folder with the upstream's answers, and the processes that one row of a table starts."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import orjson

from benchmarks.cases import Case
from benchmarks.timing import Failed, milliseconds_since

HERE = Path(__file__).parent

Command = Sequence[str | Path]


class Site(ExitStack):
    """Leaving it ends every process that it started."""

    def __init__(
        self,
        cases: Mapping[str, Case],
        *,
        more_tools: Sequence[dict[str, Any]] = (),
        start_seconds: float = 0,
    ) -> None:
        super().__init__()
        self.cases = cases
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mcp-guard-bench-")))
        self.upstream = [
            sys.executable,
            "-S",
            str(HERE / "upstream.py"),
            str(self.folder),
            str(start_seconds),
        ]
        tools = [*(case.tool(name) for name, case in cases.items()), *more_tools]
        self.write("tools.json", orjson.dumps({"tools": tools}))
        for name, case in cases.items():
            self.write(f"{name}.json", (json.dumps if case.ensure_ascii else orjson.dumps)(case.result))
        self._stderr = self.enter_context((self.folder / "stderr").open("ab"))
        # No contender reads the user's settings, or leaves files in their home.
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8"}
        self._environment |= {"TMPDIR": tempfile.gettempdir(), "FASTMCP_CHECK_FOR_UPDATES": "off"}

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def start(self, command: Command, *, stdout: Any = subprocess.PIPE) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=self._stderr,
            cwd=self.folder,
            env=self._environment,
            start_new_session=True,
        )
        self.callback(stop, process)
        return process

    def run(self, command: Command, stdin: bytes = b"") -> tuple[float, str]:
        """The milliseconds from start to exit, and the output."""
        start = time.perf_counter()
        process = self.start(command)
        output, _ = process.communicate(stdin)
        milliseconds = milliseconds_since(start)
        if process.returncode:
            raise Failed("exits", f"status {process.returncode}: {self._last_words()}")
        return milliseconds, output.decode()

    def listen(self, command: Command) -> int:
        """Start a server with a free port in place of each {port}, and wait until it accepts."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
        process = self.start(
            [str(part).replace("{port}", str(port)) for part in command], stdout=self._stderr
        )
        while process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return port
            time.sleep(0.02)
        raise Failed("exits", self._last_words())

    def _last_words(self) -> str:
        return (self.folder / "stderr").read_text(errors="replace")[-500:].strip()


def stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError):
        process.stdin.close()
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, signal_number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
    if process.stdout:
        process.stdout.close()
