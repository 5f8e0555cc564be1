import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.processes import is_gone, wait_until
from tests.support.wire_client import GUARD

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and a shell")


@pytest.mark.parametrize(("command", "signal_name"), [(["call", "tool"], "SIGINT"), (["check"], "SIGTERM")])
def test_a_signal_ends_the_command_and_every_process_under_it(command, signal_name):
    server = ["sh", "-c", "sleep 100 & wait"]
    with subprocess.Popen([*GUARD, *command, "--", *server], stderr=subprocess.PIPE, text=True) as guard:
        parent = psutil.Process(guard.pid)
        wait_until(lambda: len(parent.children(recursive=True)) == 2)
        descendants = parent.children(recursive=True)
        guard.send_signal(signal.Signals[signal_name])
        _, stderr = guard.communicate(timeout=30)
    assert (guard.returncode, stderr) == (1, "mcp-guard: interrupted\n")
    assert all(map(is_gone, descendants))
