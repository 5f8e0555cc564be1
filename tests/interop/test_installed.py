"""Installed outside the checkout, with only the dependencies that it declares, the guard does its job."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop.clients import typescript_client
from tests.interop.programs import commit_all, git
from tests.support.side_by_side import check_clipped, retrieval_tool
from tests.support.wire_client import texts

pytestmark = [pytest.mark.interop, pytest.mark.timeout(600)]

CHECKOUT = Path(__file__).parents[2]
ROWS = [{"id": number, "note": "x" * 280} for number in range(11_000)]


def copy_source(folder):
    """The working tree as it stands, so that changes not yet committed are tested too."""
    for name in git(CHECKOUT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)


def as_wheel(source, pip):
    wheels = source.with_name("wheels")
    subprocess.run([pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", wheels, source], check=True)
    (wheel,) = wheels.iterdir()
    return wheel


def as_git_url(source, _pip):
    commit_all(source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_guard_clips_retrieves_and_refuses(package, filesystem_server, tmp_path, monkeypatch):
    source, environment, data = tmp_path / "source", tmp_path / "venv", tmp_path / "rows.json"
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    copy_source(source)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    pip = environment / "bin/pip"
    subprocess.run([pip, "install", "--quiet", "--no-compile", package(source, pip)], check=True)
    shutil.rmtree(source)
    data.write_text(json.dumps(ROWS))

    guard = [str(environment / "bin/mcp-guard"), "run", "--client", "claude-code", "--"]
    with typescript_client([*guard, *filesystem_server, str(tmp_path)], "ts1") as client:
        tool = retrieval_tool(client)
        result = client.call("read_text_file", path=str(data))
        check_clipped(result, 8192)
        identifier = result["_meta"]["mcp-guard/clipped"]["id"]
        assert json.loads(texts(client.call(tool, id=identifier, jq=".[-1]"))[0]) == ROWS[-1]
        assert '"id": 10999' in texts(client.call(tool, id=identifier, grep="1099[9]"))[0]
        assert client.call("write_file", path=str(data), content=texts(result)[1])["isError"]
    assert json.loads(data.read_text()) == ROWS
    assert list(environment.glob("lib/*/site-packages/mcp_guard/py.typed"))
