"""Start `mcp-guard run --listen` on a free loopback port."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from tests.support.processes import wait_until
from tests.support.wire_client import GUARD


@dataclass
class Listener:
    process: subprocess.Popen
    _stderr: IO[bytes]
    url: str = ""
    """With no path."""

    @property
    def mcp(self):
        return f"{self.url}/mcp"

    @property
    def sse(self):
        return f"{self.url}/sse"

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode()


@contextmanager
def listening(*arguments, env=None, guard=GUARD):
    """`arguments` are settings and an upstream, as for `run`. `env` adds variables."""
    command = [*guard, "run", "--listen", "0", *map(str, arguments)]
    with (
        tempfile.TemporaryFile("a+b") as stderr,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=stderr, env={**os.environ, **(env or {})}
        ) as process,
    ):
        listener = Listener(process, stderr)

        def announced():
            assert process.poll() is None, listener.stderr
            return re.search(r"listening on (http://\S+)/mcp", listener.stderr)

        try:
            listener.url = wait_until(announced)[1]
            yield listener
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
