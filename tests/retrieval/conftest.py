import pytest

from mcp_guard.retrieval.stores import open_store
from tests.retrieval.originals import Originals


@pytest.fixture
def originals():
    with open_store("temporary", 1 << 29, 86_400) as store:
        yield Originals(store)
