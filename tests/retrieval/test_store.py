import sys
import traceback

import pytest

from mcp_guard.config.settings import Settings
from mcp_guard.errors import ConfigError
from mcp_guard.retrieval.stores.layout import VERSION, pack
from mcp_guard.retrieval.stores.store import open_store
from tests.retrieval.shelf import original


def test_the_layout_that_other_releases_read_stays_as_it_is():
    record = b"".join(pack(original(None, "hi", structured="[]", cap=1024)))
    header = "0004000000000000 01 0100000000000000 0200000000000000 0200000000000000"
    span = "0200000000000000 0000000000000000 0200000000000000"
    assert (VERSION, record) == (1, bytes.fromhex(header + span) + b"hi[]")


def test_a_missing_redis_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    monkeypatch.delitem(sys.modules, "mcp_guard.retrieval.stores.redis_store", raising=False)
    with pytest.raises(ConfigError, match=r"mcp-guard\[redis\]"):
        open_store(Settings(store="redis://127.0.0.1"))


@pytest.mark.parametrize(
    "url", ["redis://:hunter/2@127.0.0.1", "http://:hunter@127.0.0.1", "redis://127.0.0.1?hunter=2"]
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(ConfigError, match="not a valid URL") as raised:
        open_store(Settings.model_construct(store=url))
    assert "hunter" not in "".join(traceback.format_exception(raised.value))
