import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.cli.early import command_to_start
from mcp_guard.config.file import default_path
from mcp_guard.errors import ConfigError
from tests.config.reading import server


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OF_A", "OF_B", "MCP_GUARD_AUTH_TOKEN"):
        monkeypatch.setenv(name, "secret")
    Path(default_path()).parent.mkdir(parents=True)
    Path(default_path()).write_text("servers.a = { env.K = '${OF_A}', cwd = '~' }\nservers.b.url = '${OF_B}'")
    Path("other.toml").write_text("name = 'b'\nservers.b.env.K = '${OF_B}'")
    Path("broken.toml").write_text("[")
    Path("unset.toml").write_text("servers.a.env.K = '${UNSET}'")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--client cursor --name a",
        "--name a --no-retain --name=b --keep tail",
        "--name 'my server'",
        "--config other.toml",
        "--config=other.toml --name a",
    ],
)
def test_it_gives_the_command_that_the_full_reading_gives(flags):
    argv = shlex.split(f"{flags} -- server --name b --listen --help")
    assert command_to_start(argv) == server(argv).target


@given(
    st.lists(
        st.sampled_from(
            [
                "--name",
                "a",
                "--name=b",
                "--name=a b",
                "--a b",
                "-1",
                "--config",
                "other.toml",
                "--retain",
                "--",
                "",
            ]
        ),
        max_size=5,
    )
)
def test_it_never_gives_a_different_command(words):
    argv = [*words, "--", "server"]
    early = command_to_start(argv)
    try:
        full = server(argv).target
    except ConfigError:
        return
    assert early in (None, full)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--",
        "server",
        "stray -- server",
        "--config other.toml",
        "-h -- server",
        "--help -- server",
        "--listen 80 -- server",
        "--listen=80 -- server",
        "--url http://localhost -- server",
        "--config missing.toml -- server",
        "--config broken.toml -- server",
        "--config unset.toml --name a -- server",
    ],
)
def test_it_gives_nothing_where_no_single_child_is_sure(line):
    assert command_to_start(shlex.split(line)) is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd")
def test_a_config_in_a_pipe_is_left_for_the_full_reading():
    reader, writer = os.pipe()
    os.write(writer, b"keep = 'tail'")
    os.close(writer)
    argv = ["--config", f"/dev/fd/{reader}", "--", "server"]
    assert command_to_start(argv) is None
    assert server(argv).settings.keep == "tail"
    os.close(reader)


def test_it_imports_nothing_heavy():
    program = (
        "import sys, mcp_guard.cli.early as e; assert e.command_to_start(['--', 'a']); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pydantic", "argparse", "dataclasses", "platformdirs", "difflib"} & set(modules)
