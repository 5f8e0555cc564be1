"""OAuth against the SDK's own authorization server."""

import re
import stat
import sys
from urllib.parse import urljoin

import anyio
import httpx2
import pytest

from mcp_guard.transports.http.client.http_client import token_folder
from tests.support.browser import BROWSER, NO_BROWSER, grants, visit
from tests.support.http_server import http_server
from tests.support.sdk_process import sdk_server
from tests.support.wire_client import STATELESS_META

from .talk import INITIALIZE, PROBE, ask, call, cancel, hear, remote, session, text

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def browser(monkeypatch):
    monkeypatch.setenv("BROWSER", BROWSER)


@pytest.fixture
def url():
    with sdk_server("http", "--oauth", "3600") as url:
        yield url


async def echo(endpoint, request_id=1):
    assert text(await ask(endpoint, call(request_id, "echo", message="hi"))) == "hi"


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_one_sign_in_serves_later_connections_and_is_refreshed(transport):
    with sdk_server(transport, "--oauth", "3600") as url:
        async with session(url) as endpoint:
            await echo(endpoint)
        async with session(url) as endpoint:
            await echo(endpoint)
            assert grants(url, "forget=access") == ["code"]
            await ask(endpoint, call(2, "write", content="once"))
            assert text(await ask(endpoint, call(3, "written"))) == "4"
        assert grants(url) == ["code", "refresh"]
    folder = token_folder(httpx2.URL(url))
    if sys.platform != "win32":
        assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]


async def test_a_token_near_its_end_is_refreshed_before_the_server_refuses_it():
    with sdk_server("http", "--oauth", "2") as url:  # the server itself goes on accepting it
        async with session(url) as endpoint:
            with anyio.fail_after(30):
                while "refresh" not in grants(url):
                    await echo(endpoint)
        assert grants(url).count("code") == 1


async def test_revoked_tokens_lead_to_a_new_sign_in(url):
    async with remote(url) as endpoint:
        await ask(endpoint, PROBE)
        grants(url, "forget=access&forget=refresh")
        assert not (await ask(endpoint, PROBE)).is_error
    assert grants(url) == ["code", "code"]


async def test_calls_and_connections_at_the_same_time_share_one_sign_in(url):
    async with remote(url) as first, remote(url) as second:
        for endpoint in (first, second):
            for number in range(3):
                endpoint.send(call(number, "echo", STATELESS_META, message="hi"))
        assert [text(await hear(endpoint)) for endpoint in (first, second) for _ in range(3)] == ["hi"] * 6
    assert grants(url) == ["code"]


async def test_the_link_outlives_a_request_that_the_client_gives_up(url, monkeypatch, caplog):
    monkeypatch.setenv("BROWSER", NO_BROWSER)
    async with remote(url) as endpoint:
        endpoint.send(call(1, "write", STATELESS_META, content="never"))
        with anyio.fail_after(30):
            while not (link := re.search(r"open (\S+)", caplog.text)):  # noqa: ASYNC110 - a log has no event
                await anyio.sleep(0.01)
        endpoint.send(cancel(1))
        endpoint.send(call(2, "written", STATELESS_META))
        await anyio.to_thread.run_sync(visit, link[1])
        assert b'"result":[]' in (await hear(endpoint)).raw
    assert caplog.text.count("to sign in") == 1


async def test_a_declined_sign_in_is_named_and_not_asked_again_at_once(url):
    grants(url, "deny=1")
    async with remote(url) as endpoint:
        failures = [await ask(endpoint, PROBE), await ask(endpoint, INITIALIZE)]
    for failure in failures:
        assert "HTTP 401" in failure.reason and "access_denied" in failure.reason
        assert not failure.may_have_run
    assert grants(url) == ["denied"]


async def test_a_call_that_needs_wider_scopes_leads_to_a_second_sign_in(url):
    tokens = []

    def script(post):
        if "authorization" not in post.headers:
            return post.reply(401)
        tokens.append(post.headers["authorization"])
        if tokens[-1] == tokens[0]:
            return post.reply(403, www_authenticate='Bearer error="insufficient_scope", scope="write"')
        return post.answer()

    def metadata(get):
        get.reply(200, {"resource": server.url, "authorization_servers": [urljoin(url, "/")]})

    with http_server(script, GET=metadata) as server:
        async with remote(server.url) as endpoint:
            assert not (await ask(endpoint, call(1))).is_error
    assert grants(url) == ["code", "code"]


async def test_a_token_folder_that_cannot_be_made_is_an_error_for_the_request(url):
    folder = token_folder(httpx2.URL(url))
    folder.parent.parent.mkdir(parents=True)
    folder.parent.touch()
    async with remote(url) as endpoint:
        failure = await ask(endpoint, INITIALIZE)
    assert "store" in failure.reason and not failure.may_have_run


async def test_oauth_is_not_tried_beside_the_users_own_header():
    with http_server(lambda post: post.reply(401)) as server:
        async with remote(server.url, headers={"AUTHORIZATION": "Bearer mine"}) as endpoint:
            assert "HTTP 401" in (await ask(endpoint, INITIALIZE)).reason
    assert len(server.seen) == 1


async def test_a_401_from_a_server_without_oauth_is_named_without_secrets():
    with http_server(lambda post: post.reply(401, b"secret"), GET=lambda get: get.reply(404)) as server:
        async with remote(f"{server.origin}/secret?key=secret") as endpoint:
            failure = await ask(endpoint, INITIALIZE)
    assert (
        "HTTP 401" in failure.reason and "--header-env" in failure.reason and "secret" not in failure.reason
    )
