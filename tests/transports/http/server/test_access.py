import pytest

from mcp_guard.config.settings import Settings
from mcp_guard.errors import ConfigError
from mcp_guard.transports.http.server.access import AccessPolicy
from mcp_guard.transports.http.server.exchange import HttpExchange, HttpRefusal

pytestmark = pytest.mark.anyio

LET_IN = 405  # what a GET of /mcp with no session gets once it is past the checks


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, LET_IN),
        ({"origin": "http://localhost:6274"}, LET_IN),
        ({"origin": "http://[::1]"}, LET_IN),
        ({"origin": "https://APP.example.com"}, LET_IN),
        ({"origin": "https://other.example.com"}, 403),
        ({"origin": "https://app.example.com:8443"}, 403),
        ({"origin": "http://localhost.example.com"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": ""}, 403),
        ([("origin", "http://localhost"), ("origin", "https://other.example.com")], 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "LOCALHOST:1"}, LET_IN),
        ({"host": "a.team.example:8443"}, LET_IN),
        ({"host": "team.example.com"}, 421),
        ({"host": "127.0.0.1.example.com"}, 421),
    ],
)
async def test_only_loopback_and_listed_origins_and_hosts_are_let_in(start, headers, status):
    front = start(allowed_origins=["https://app.example.com/"], allowed_hosts=["*.team.example"])
    assert (await front.http.get("/mcp", headers=headers)).status_code == status


@pytest.mark.parametrize(("method", "path"), [("POST", "/mcp"), ("GET", "/sse"), ("POST", "/messages")])
@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer", "Basic secret", b"Bearer \xff"])
async def test_a_missing_or_wrong_token_gets_401(start, method, path, authorization):
    front = start(auth_token="secret")
    response = await front.http.request(
        method, path, headers=authorization and {"authorization": authorization}
    )
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith("Bearer")
    assert "secret" not in response.text
    assert front.upstreams.empty()


async def test_the_token_is_accepted_with_the_scheme_in_any_case(start):
    response = await start(auth_token="secret").http.get("/mcp", headers={"authorization": "bearer secret"})
    assert response.status_code == LET_IN


async def test_a_health_probe_needs_no_token_and_no_known_host(start):
    response = await start(auth_token="secret").http.get("/healthz", headers={"host": "pod.example"})
    assert (response.status_code, response.json()) == (200, {"status": "ok"})


async def test_a_browser_may_call_from_a_listed_origin_only(start):
    front = start(auth_token="secret", allowed_origins=["https://app.example.com"])
    asking = {"access-control-request-headers": "authorization"}
    listed = await front.http.options("/mcp", headers={"origin": "https://app.example.com", **asking})
    assert listed.headers["access-control-allow-origin"] == "https://app.example.com"
    assert listed.headers["access-control-allow-headers"] == "authorization"
    local = await front.http.options("/mcp", headers={"origin": "http://localhost:3000", **asking})
    assert "access-control-allow-origin" not in local.headers


def test_an_address_beyond_loopback_needs_a_token():
    with pytest.raises(ConfigError, match="auth_token"):
        AccessPolicy(Settings(), "0.0.0.0", loopback=False)


def test_beyond_loopback_any_host_is_accepted_until_some_are_listed():
    scope = {"method": "GET", "path": "/mcp", "query_string": b"", "headers": [(b"host", b"lb.example:443")]}
    exchange = HttpExchange(scope, None, None)
    AccessPolicy(Settings(auth_token="t"), "0.0.0.0", loopback=False).check_host(exchange)
    with pytest.raises(HttpRefusal, match="allowed_hosts"):
        AccessPolicy(Settings(auth_token="t", allowed_hosts=["a.example"]), "::", loopback=False).check_host(
            exchange
        )


@pytest.mark.parametrize(
    ("key", "entry"),
    [("allowed_hosts", "https://a.example"), ("allowed_origins", "a.example"), ("allowed_origins", "*")],
)
def test_an_entry_that_could_never_match_is_a_config_error(key, entry):
    with pytest.raises(ConfigError, match=key):
        AccessPolicy(Settings(**{key: [entry]}), "127.0.0.1", loopback=True)
