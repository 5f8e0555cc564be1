import tempfile
import time
from contextlib import ExitStack

import platformdirs
import pytest

from mcp_guard.retrieval.stores import open_store


@pytest.fixture
def folder():
    return platformdirs.user_cache_path("mcp-guard", appauthor=False) / "store-v1"


@pytest.fixture
def temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def opened(temporary_folder):
    """Each call opens one more store."""
    with ExitStack() as stack:

        def open_one(store=None, max_bytes=1 << 29, ttl_seconds=86_400):
            return stack.enter_context(open_store(store, max_bytes, ttl_seconds))

        yield open_one


@pytest.fixture
def clock(monkeypatch):
    """Call it to move the time of day on by some seconds."""
    real, ahead = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + sum(ahead))
    return ahead.append
