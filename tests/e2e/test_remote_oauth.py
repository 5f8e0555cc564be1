"""Signing in to a local authorization server, with the guard as a real process."""

import os
import re
import subprocess

import pytest

from tests.support.browser import BROWSER, CLIENT_SECRET, NO_BROWSER, grants, visit
from tests.support.processes import wait_until
from tests.support.wire_client import GUARD, STATELESS_META, WireClient, texts


@pytest.fixture
def url(oauth_url):
    return oauth_url


def test_call_prints_the_link_and_run_then_uses_and_refreshes_its_tokens(url, monkeypatch):
    monkeypatch.setenv("BROWSER", NO_BROWSER)
    command = [*GUARD, "call", "echo", '{"message": "signed in"}', "--url", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as call:
        try:
            link = next(found[1] for line in call.stderr if (found := re.search(r"open (http\S+)", line)))
            assert link.startswith(url.replace("/mcp", "/authorize?"))
            visit(link)
            assert "signed in" in call.communicate(timeout=60)[0]
        finally:
            call.kill()
    assert call.returncode == 0

    with WireClient([*GUARD, "run", "--url", url]) as client:
        assert "result" in client.initialize()
        assert texts(client.call("echo", message="stored")["result"]) == ["stored"]
        assert grants(url, "forget=access") == ["code"]
        assert texts(client.call("echo", message="refreshed")["result"]) == ["refreshed"]
        assert "secret-" not in client.stderr
    assert grants(url) == ["code", "refresh"]


def test_run_signs_in_by_itself_and_the_browser_gets_neither_the_protocol_stream_nor_the_secret(
    url, tmp_path
):
    record = tmp_path / "environment.json"
    environment = {
        **os.environ,
        "BROWSER": BROWSER,
        "BROWSER_RECORD": str(record),
        "MY_SECRET": CLIENT_SECRET,
    }
    flags = [
        "--oauth-client-id",
        "by-post",
        "--oauth-client-secret-env",
        "MY_SECRET",
        "--oauth-scopes",
        "read",
    ]
    with WireClient([*GUARD, "run", "--url", url, *flags], env=environment) as client:
        assert "result" in client.initialize()
        assert texts(client.call("echo", message="hi")["result"]) == ["hi"]
        assert "existing browser" not in client.stderr
        assert "hunter2" not in client.stderr + record.read_text()
    assert [(asked["client_id"], asked["scopes"]) for asked in grants(url, "show=asked")] == [
        ("by-post", ["read"])
    ]


def test_a_first_call_has_its_mirrored_header_after_a_slow_sign_in(url, monkeypatch):
    monkeypatch.setenv("BROWSER", NO_BROWSER)
    with WireClient([*GUARD, "run", "--url", url]) as client:
        params = {"name": "regional", "arguments": {"region": "eu"}, "_meta": STATELESS_META}
        first = client.send("tools/call", params)
        wait_until(lambda: "not answered in time" in client.stderr)
        visit(wait_until(lambda: re.search(r"open (http\S+)", client.stderr))[1])
        assert texts(client.answer(first)["result"]) == ["eu eu"]
