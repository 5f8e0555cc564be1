import pytest

from mcp_guard.config.settings import Settings
from mcp_guard.retrieval.stores.store import open_store
from tests.retrieval.shelf import Originals


@pytest.fixture
def shelf():
    with open_store(Settings()) as store:
        yield Originals(store)
