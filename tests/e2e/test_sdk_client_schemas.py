"""Clients that check `structuredContent` against the tool's schema accept it clipped."""

import sys
from functools import partial

import pytest

from tests.support import shapes_server
from tests.support.sdk_client import RequestFailed, python_client
from tests.support.shapes_server import MANY, SHAPES, SHRINKABLE, STATELESS_ONLY, UNSHRINKABLE
from tests.support.side_by_side import MARK, check_clipped, compact_bytes, side_by_side

SERVER = [sys.executable, shapes_server.__file__]
SMALL_CAP = 4096
ROWS = 500


def call_oversized(pair, shape, count):
    whole = pair.direct.call(shape, count=count)
    assert compact_bytes(whole["structuredContent"]) > SMALL_CAP
    return pair.guarded.call(shape, count=count)


def check_shrunk(pair, shape):
    result = call_oversized(pair, shape, ROWS)
    check_clipped(result, SMALL_CAP)
    assert not result.get("isError")
    assert MARK.match(result["structuredContent"]["_mcp_guard"])
    assert compact_bytes(result["structuredContent"]) > SMALL_CAP * 0.75


class Scenarios:
    """For any client that a subclass gives as `connect`."""

    @pytest.fixture(scope="class")
    @classmethod
    def pair(cls):
        with side_by_side(cls.connect, SERVER, "--max-tool-result-bytes", str(SMALL_CAP)) as pair:
            yield pair

    def test_a_result_that_breaks_its_schema_is_still_rejected(self, pair):
        for client in (pair.direct, pair.guarded):
            with pytest.raises(RequestFailed, match=r"(?i)structured content"):
                client.call("broken", count=2)

    @pytest.mark.parametrize("shape", SHRINKABLE)
    def test_a_small_result_passes_the_widened_schema(self, pair, shape):
        _, build = SHAPES[shape]
        assert pair.same_call(shape, count=2)["structuredContent"] == build(2)

    @pytest.mark.parametrize("shape", SHRINKABLE)
    def test_a_shrunk_result_is_accepted(self, pair, shape):
        check_shrunk(pair, shape)

    @pytest.mark.parametrize("shape", UNSHRINKABLE)
    def test_a_result_with_no_valid_short_form_says_that_the_call_succeeded(self, pair, shape):
        result = call_oversized(pair, shape, MANY)
        assert "succeeded" in check_clipped(result, SMALL_CAP)
        assert result["isError"]
        assert "structuredContent" not in result


class StatelessScenarios(Scenarios):
    @pytest.mark.parametrize("shape", STATELESS_ONLY)
    def test_a_root_that_is_no_object_is_accepted_small_and_shrunk(self, pair, shape):
        _, build = SHAPES[shape]
        assert pair.same_call(shape, count=2)["structuredContent"] == build(2)
        check_shrunk(pair, shape)


class TestHandshakeEra(Scenarios):
    connect = staticmethod(partial(python_client, mode="legacy"))


class TestStatelessEra(StatelessScenarios):
    connect = staticmethod(partial(python_client, mode="auto"))
