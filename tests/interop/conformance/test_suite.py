"""The official conformance suite passes through `--listen` all that it passes without the guard."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop.programs import program, serving
from tests.support.listening import listening

pytestmark = [pytest.mark.interop, pytest.mark.timeout(600)]

SCENARIOS = {"2025-11-25": 33, "2026-07-28": 40}
SERVER = [sys.executable, "-m", "tests.interop.conformance.server"]
# A server may answer with JSON or with a stream. The guard streams only when it has more than the answer.
ONLY_FOR_STREAMED_ANSWERS = (
    "server-sse-multiple-streams",
    "server-sse-streams-functional",
    "ServerSSEStreamsFunctional",
)
IMPORTABLE = {"PYTHONPATH": str(Path(__file__).parents[3])}


@pytest.fixture(scope="module", params=SCENARIOS)
def revision(request):
    return request.param


@pytest.fixture(scope="module")
def server_url():
    with serving([*SERVER, "http"], env=os.environ | IMPORTABLE) as url:
        yield url


@pytest.fixture(scope="module")
def direct(server_url, revision, tmp_path_factory):
    return run_suite(server_url, revision, tmp_path_factory.mktemp("direct"))


def run_suite(url, revision, folder):
    """Each scenario's checks, by its name."""
    options = ["--url", url, "--suite", "all", "--spec-version", revision, "--output-dir", folder]
    subprocess.run([program("conformance"), "server", *options], check=False)  # the checks say what failed
    return {
        re.match(r"server-(.*)-\d{4}-\d\d-\d\dT", report.parent.name)[1]: json.loads(report.read_bytes())
        for report in folder.glob("*/checks.json")
    }


def having(status, results):
    return {
        (scenario, check["id"], check["name"]): check.get("errorMessage")
        for scenario, checks in results.items()
        for check in checks
        if check["status"] == status
    }


def test_every_scenario_passes_without_the_guard(direct, revision):
    assert having("FAILURE", direct) == {}
    assert len(direct) == SCENARIOS[revision]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_every_scenario_passes_through_the_guard(direct, revision, server_url, transport, tmp_path):
    upstream = ["--url", server_url] if transport == "http" else ["--", *SERVER, "stdio"]
    with listening(*upstream, env=IMPORTABLE) as guard:
        guarded = run_suite(guard.mcp, revision, tmp_path)
    assert having("FAILURE", guarded) == {}
    assert guarded.keys() == direct.keys()
    assert having("WARNING", guarded).items() <= having("WARNING", direct).items()
    not_passed = having("SUCCESS", direct).keys() - having("SUCCESS", guarded).keys()
    assert not_passed <= having("INFO", guarded).keys() & {ONLY_FOR_STREAMED_ANSWERS}
