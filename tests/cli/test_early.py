import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_guard.cli.early import command_after_reading, command_before_reading
from mcp_guard.clients.limits import PRESETS
from mcp_guard.config.file import default_path
from tests.config.reading import read, server
from tests.support.wire_client import GUARD


@pytest.mark.parametrize(
    "flags", ["", "--name a --entry '@my server'", *(f"--client {c} --name a" for c in PRESETS)]
)
def test_what_wrap_writes_gives_the_full_readings_command_before_that_reading(flags):
    argv = shlex.split(f"{flags} -- server --name b --listen --help")
    assert command_before_reading(argv) == server(argv).target


FLAGS = st.sampled_from(["--name", "--entry", "--client", "--keep", "--config", "--name=a", "--listen", "--"])
VALUES = st.sampled_from(["cursor", "Cursor", "", "-a", "--name", "a\udc80", "a" * 500]) | st.text(max_size=4)


@settings(max_examples=300)
@given(st.lists(st.tuples(FLAGS, VALUES), max_size=2), st.sampled_from([["server"], [""], []]))
def test_no_command_is_given_that_the_full_reading_would_refuse_or_change(flags, command):
    argv = [*(word for flag in flags for word in flag), "--", *command]
    if early := command_before_reading(argv):
        assert early == server(argv).target


@pytest.mark.parametrize("line", ["", "server", "--name -- server", "--client bogus --client zed -- server"])
def test_a_doubtful_line_waits_for_the_full_reading(line):
    assert command_before_reading(shlex.split(line)) is None


def test_other_settings_give_the_command_once_they_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command_after_reading(read("--keep tail -- server")).argv == ("server",)
    assert command_after_reading(read("", "servers.a.command = 'a'")).argv == ("a",)
    assert command_after_reading(read("", "servers.a.command = 'a'\nservers.b.command = 'b'")) is None
    assert command_after_reading(read("--url http://localhost/mcp")) is None


WATCHED_GUARD = """
import os, sys
from mcp_guard.cli.main import main

def watch(event, _):
    if event == "subprocess.Popen":
        print("started", *sys.modules, flush=True)
        os._exit(0)

sys.addaudithook(watch)
sys.exit(main())
"""


def run_until_the_start(flags):
    """Gives the modules that were loaded when the server was about to start, if it ever was."""
    command = [GUARD[0], "-c", WATCHED_GUARD, "run", *flags.split(), "--", sys.executable]
    return subprocess.run(command, input="", capture_output=True, text=True)


@pytest.mark.parametrize(
    ("flags", "variable", "file", "cause"),
    [
        ("--keep bogus", None, None, "--keep"),
        ("--client bogus", None, None, "--client"),
        ("--store redis://127.0.0.1:port", None, None, "Redis"),
        ("", "MCP_GUARD_KEEP", None, "MCP_GUARD_KEEP"),
        ("", None, "preview_bytes = '1GB'", "preview_bytes"),
    ],
)
def test_a_bad_flag_variable_or_file_never_starts_the_server(monkeypatch, flags, variable, file, cause):
    if variable:
        monkeypatch.setenv(variable, "bogus")
    if file:
        os.makedirs(os.path.dirname(default_path()))
        Path(default_path()).write_text(file)
    done = run_until_the_start(flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause.lower() in done.stderr.lower()


@pytest.mark.parametrize(
    ("flags", "later"),
    [
        ("--client cline --name a", {"pydantic", "argparse", "platformdirs", "anyio", "mcp"}),
        ("--keep tail", {"anyio", "mcp"}),
    ],
)
def test_the_server_starts_before_the_heavy_imports(flags, later):
    loaded = run_until_the_start(flags).stdout.split()
    assert loaded[0] == "started"
    assert not later & set(loaded)
