"""Errors that name their cause, redirects, certificates and proxies."""

import socket
import threading

import pytest

from mcp_guard.transports.endpoint import Closed
from tests.support.http_server import http_server

from .talk import ask, call, remote

pytestmark = pytest.mark.anyio

CA_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]


async def one_call(origin, **options):
    """With a secret in every place that can hold one."""
    url = origin.replace("://", "://user:secret@") + "/secret/mcp?key=secret"
    async with remote(url, **{"headers": {"X-Key": "secret"}, **options}) as endpoint:
        outcome = await ask(endpoint, call(1))
    assert outcome.id == 1 and "secret" not in getattr(outcome, "reason", "")
    return outcome


@pytest.mark.parametrize(
    ("status", "words", "may_have_run"),
    [
        (200, "an HTML page", True),
        (401, "HTTP 401 Unauthorized", False),
        (403, "HTTP 403 Forbidden", False),
        (404, "HTTP 404 Not Found", False),
        (429, "HTTP 429 Too Many Requests: try again in 7 s", False),
        (500, "HTTP 500 Internal Server Error", True),
        (504, "HTTP 504 Gateway Timeout", True),
        (599, "HTTP 599", True),
    ],
)
async def test_a_status_or_a_page_is_named_without_any_secret(status, words, may_have_run):
    headers = {"retry_after": 7 if status == 429 else "secret"}
    with http_server(lambda post: post.reply(status, b"<p>secret", "text/html", **headers)) as server:
        failure = await one_call(server.origin)
    assert f"{server.origin} answered" in failure.reason and words in failure.reason
    assert failure.may_have_run is may_have_run
    assert server.methods == ["tools/call"]


async def test_a_refused_connection_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        failure = await one_call(f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert "refused" in failure.reason and not failure.may_have_run


async def test_a_header_that_http_cannot_carry_is_named_without_its_value():
    with http_server() as server:
        failure = await one_call(server.origin, headers={"X-Key": "secret\r\nX-Other: 1"})
    assert "a header holds" in failure.reason and server.seen == []


async def test_the_urls_user_and_password_become_basic_authentication():
    with http_server() as server:
        await one_call(server.origin)
    assert server.seen[0].headers["authorization"] == "Basic dXNlcjpzZWNyZXQ="


@pytest.mark.parametrize("status", [307, 308])
async def test_a_redirect_within_the_origin_is_followed(status):
    def script(post):
        post.answer() if post.path == "/moved" else post.reply(status, location="/moved")

    with http_server(script) as server:
        assert not (await one_call(server.origin)).is_error
    assert server.seen[1].headers["x-key"] == "secret"


@pytest.mark.parametrize(("status", "posts"), [(302, 1), (303, 1), (307, 6)])
async def test_a_redirect_that_may_follow_the_call_or_that_loops_is_not_followed(status, posts):
    with http_server(lambda post: post.reply(status, location="/secret")) as server:
        failure = await one_call(server.origin)
    assert "redirect" in failure.reason and failure.may_have_run is (status != 307)
    assert len(server.seen) == posts


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_redirect_to_another_origin_is_named_and_not_followed(transport):
    with (
        http_server() as other,
        http_server(lambda post: post.reply(307, location=f"{other.url}/secret")) as server,
    ):
        failure = await one_call(server.origin, transport=transport)
    assert f"a redirect to {other.origin} " in failure.reason
    assert other.seen == []


async def test_a_load_balancers_cookie_is_sent_back():
    with http_server(lambda post: post.answer(set_cookie="replica=2")) as server:
        async with remote(server.url) as endpoint:
            await ask(endpoint, call(1))
            await ask(endpoint, call(2))
    assert server.seen[1].headers["cookie"] == "replica=2"


async def test_a_certificate_that_is_not_trusted_is_named(certificate):
    with http_server(tls=certificate[0]) as server:
        failure = await one_call(server.origin)
    assert "certificate is not trusted (self" in failure.reason and not failure.may_have_run


async def test_https_to_a_plain_server_is_named():
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def refuse():
            with listener.accept()[0] as peer:
                peer.recv(65536)
                peer.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=refuse, daemon=True).start()
        failure = await one_call(f"https://127.0.0.1:{listener.getsockname()[1]}")
    assert "TLS handshake failed" in failure.reason


@pytest.mark.parametrize("variable", CA_VARIABLES)
async def test_each_usual_variable_makes_a_private_ca_trusted(certificate, monkeypatch, variable):
    monkeypatch.setenv(variable, certificate[1])
    with http_server(tls=certificate[0]) as server:
        assert not (await one_call(server.origin)).is_error


async def test_the_proxy_variables_are_obeyed(monkeypatch):
    with http_server(CONNECT=lambda connect: connect.reply(407)) as proxy, http_server() as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        monkeypatch.setenv("HTTPS_PROXY", proxy.origin.replace("://", "://user:secret@"))
        await one_call(server.origin)
        assert proxy.seen[0].path.startswith(server.origin) and server.seen == []
        tunnel = await one_call(server.origin.replace("http", "https"))
        assert "the proxy answered HTTP 407" in tunnel.reason and not tunnel.may_have_run
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        await one_call(server.origin)
        assert (len(proxy.seen), len(server.seen)) == (2, 1)


@pytest.mark.parametrize(
    ("variable", "value"), [("SSL_CERT_FILE", "missing.pem"), ("ALL_PROXY", "ftp://secret")]
)
async def test_a_variable_that_cannot_be_used_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with http_server() as server, pytest.raises(Closed, match=variable) as closed:
        await one_call(server.origin)
    assert "secret" not in closed.value.reason
