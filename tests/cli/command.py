"""Run the command line as a person would."""

import io
import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

from mcp_guard.cli.main import main
from tests.support.wire_client import GUARD


def mcp_guard(*arguments, **options):
    command = [*GUARD, *map(str, arguments)]
    # On Windows, text for a pipe is in the system's code page.
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert "Traceback" not in done.stderr
    return done


def in_process(*arguments):
    """`mcp_guard` without the start of a process, for a command that starts no server."""
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as stdout,
        redirect_stdout(stdout),
        redirect_stderr(io.StringIO()) as stderr,
        mock.patch.object(sys, "argv", ["mcp-guard", *map(str, arguments)]),
    ):
        status = main()
        stdout.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.getvalue())


def write_config(path, rest="", **commands):
    tables = [
        f"[servers.{name}]\ncommand = {json.dumps(program)}\nargs = {json.dumps([*map(str, arguments)])}\n"
        for name, (program, *arguments) in commands.items()
    ]
    path.write_text("".join(tables) + rest, encoding="utf-8")
    return path
