"""Start a program with an empty environment and a scratch home, where only loopback exists.

This file also runs as the first process in there. It opens the model's port and hands the socket out,
so that the test, which stays outside, can answer on it. Every process in there ends with the program.
"""

import os
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager

MODEL_PORT = 8700
MODEL_URL = f"http://127.0.0.1:{MODEL_PORT}"
SHELL_VARIABLE = "SET_IN_THE_SHELL"

_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_MACHINE_WIDE_SETTINGS = ("/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/opencode")
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


class Sandbox:
    def __init__(self, folder, variables):
        self.home, self.project, self.log = folder / "home", folder / "project", folder / "output.txt"
        programs, temporary = folder / "bin", folder / "tmp"
        for path in (self.home, self.project, programs, temporary):
            path.mkdir()
        (programs / "node").symlink_to(shutil.which("node"))
        self._variables = {
            "HOME": str(self.home),
            "TMPDIR": str(temporary),
            "PATH": f"{programs}:/usr/bin:/bin",
            SHELL_VARIABLE: "1",
            **variables,
        }

    @contextmanager
    def start(self, *command):
        """Gives the process, and the listening socket that it reaches as MODEL_URL."""
        ours, theirs = socket.socketpair()
        with ours, self.log.open("wb") as log:
            with theirs:
                process = subprocess.Popen(
                    [*_UNSHARE, sys.executable, "-I", __file__, str(theirs.fileno()), *map(str, command)],
                    env=self._variables,
                    cwd=self.project,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                )
            try:
                _, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
                assert descriptors, f"the sandbox did not start: {self.output}"
                with socket.socket(fileno=descriptors[0]) as listener:
                    yield process, listener
            finally:
                process.kill()
                process.wait()

    def run(self, *command):
        """Run a command that must succeed, and give its output."""
        with self.start(*command) as (process, _):
            assert process.wait() == 0, self.output
        return self.output

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def write(self, name, text):
        """Write a file in the home folder, and give its path."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path


def _inside(channel, command):
    import fcntl  # the tests are collected on Windows too

    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("there is more than loopback here")
    for folder in filter(os.path.isdir, _MACHINE_WIDE_SETTINGS):  # hidden only in here
        subprocess.check_call(["mount", "-t", "tmpfs", "empty", folder])
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    with channel, socket.create_server(("127.0.0.1", MODEL_PORT)) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(_inside(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]))
