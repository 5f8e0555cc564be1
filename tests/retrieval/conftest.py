import pytest

from mcp_guard.config.settings import Settings
from mcp_guard.retrieval.store import open_store
from tests.retrieval.shelf import Shelf


@pytest.fixture
def shelf():
    with open_store(Settings()) as store:
        yield Shelf(store)
