import pytest

from mcp_guard.transports.http.mcp_headers import ToolSchemas
from mcp_guard.wire.message import request, response


def listing(**marks):
    properties = {name: {"type": "string", **mark} for name, mark in marks.items()}
    return response(1, {"tools": [{"name": "query", "inputSchema": {"properties": properties}}]})


def call(name="query", **arguments):
    return request(2, "tools/call", {"name": name, "arguments": arguments})


@pytest.fixture
def headers():
    headers = ToolSchemas(send=None, seconds=0)
    headers.remember(listing(region={"x-mcp-header": "Region"}, other={}))
    return headers


def test_a_marked_argument_is_mirrored(headers):
    assert headers.compute(call(region="eu", other="x")) == {"Mcp-Param-Region": "eu"}
    assert headers.compute(call(region="a\r\nb")) == {"Mcp-Param-Region": "=?base64?YQ0KYg==?="}
    assert headers.compute(call(other="x")) == {}
    assert headers.compute(call("another", region="eu")) == {}
    assert headers.compute(call(["not a name"], region="eu")) == {}


def test_a_header_that_disagrees_with_the_body_is_named(headers):
    assert headers.mismatch(call(region="eu"), {"mcp-param-region": "eu"}) is None
    assert "does not match" in headers.mismatch(call(region="eu"), {"mcp-param-region": "us"})
    assert "missing" in headers.mismatch(call(region="eu"), {})


def test_a_later_listing_can_remove_the_mark(headers):
    headers.remember(listing(region={}))
    assert headers.compute(call(region="eu")) == {}


def test_a_mark_that_is_no_header_name_is_ignored(headers):
    headers.remember(listing(region={"x-mcp-header": "a\r\nb: c"}))
    assert headers.compute(call(region="eu")) == {}


@pytest.mark.parametrize("result", [{}, [], {"tools": 1}, {"tools": [1, {"name": []}]}])
def test_a_listing_of_the_wrong_shape_changes_nothing(headers, result):
    headers.remember(response(1, result))
    assert headers.applies_to(call())
