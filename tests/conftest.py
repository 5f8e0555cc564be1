import gc
import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.browser import grants  # noqa: E402 - the rewrite must be registered first
from tests.support.sdk_process import sdk_server  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


def hide_own_settings(patch, folder):
    """Keep the developer's own config, tokens and variables out of the tests."""
    for name in (
        "CLAUDE_CONFIG_DIR",
        "GEMINI_CLI_HOME",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "XDG_STATE_HOME",
    ):
        patch.setenv(name, str(folder / name.lower()))
    patch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(folder / "xdg_cache_home"))  # platformdirs on Windows
    for name in [name for name in os.environ if name.startswith("MCP_GUARD_")]:
        patch.delenv(name)


@pytest.fixture(scope="session", autouse=True)
def private_settings_for_wider_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        hide_own_settings(patch, tmp_path_factory.mktemp("user"))
        yield


@pytest.fixture(autouse=True)
def private_settings(monkeypatch, tmp_path_factory):
    hide_own_settings(monkeypatch, tmp_path_factory.mktemp("user"))


@pytest.fixture
def frames(tmp_path):
    """Writes lines to a file for the raw server to emit, and gives its path."""
    numbers = itertools.count()

    def write(*lines):
        path = tmp_path / f"frames-{next(numbers)}"
        path.write_bytes(b"".join(line + b"\n" for line in lines))
        return str(path)

    return write


@pytest.fixture(scope="module")
def oauth_server():
    with sdk_server("http", "--oauth", "3600") as url:
        yield url


@pytest.fixture
def oauth_url(oauth_server):
    """Of a server that asks for a sign-in, and has forgotten earlier tests' grants."""
    grants(oauth_server, "reset=3600")
    return oauth_server


def pytest_collection_finish():
    """Keep the collector off what is loaded by now, which it would walk on each full pass."""
    gc.freeze()
