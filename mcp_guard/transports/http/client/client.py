"""Requests to one server. Its headers and tokens never leave its origin."""

import base64
import io
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskGroup

from mcp_guard import __version__
from mcp_guard.config.targets import Remote
from mcp_guard.transports.endpoint import Closed
from mcp_guard.transports.http.client import network
from mcp_guard.transports.http.client.oauth import OAuth
from mcp_guard.transports.http.client.problems import BROKEN, broken

_MOST_REDIRECTS = 5
_MOST_TOKENS = 2
"""How many new tokens one request may try: enough for a sign-in, and then one for wider scopes."""
_REFUSAL_SECONDS = 5
_CONNECTED = "connection.connect_tcp.complete"
_WRITTEN = "http11.receive_response_headers.started"


class Client:
    def __init__(self, remote: Remote, tasks: TaskGroup) -> None:
        try:
            url = httpx2.URL(remote.url)
        except httpx2.InvalidURL:
            raise Closed("the server's URL is not valid") from None
        self.url = url.copy_with(userinfo=b"", fragment=None)
        self._http = network.new_client()
        headers = self._http.headers
        headers["user-agent"] = f"mcp-guard/{__version__}"
        if url.userinfo:
            secret = base64.b64encode(f"{url.username}:{url.password}".encode())
            headers["authorization"] = f"Basic {secret.decode()}"
        headers.update(httpx2.Headers(remote.headers, encoding="utf-8"))
        self._oauth = None if "authorization" in headers else OAuth(self.url, tasks)

    async def close(self) -> None:
        await self._http.aclose()

    def within_origin(self, url: httpx2.URL) -> bool:
        """The step from http to https on the same host counts as staying."""
        same = (url.host, url.port) == (self.url.host, self.url.port)
        upgrade = url.scheme == "https" and url.port is None
        return same and (url.scheme == self.url.scheme or upgrade) and not url.userinfo

    @asynccontextmanager
    async def request(
        self,
        method: str,
        headers: Mapping[str, str | bytes],
        body: bytes | None = None,
        *,
        url: httpx2.URL | None = None,
        may_sign_in: bool = False,
        on_written: Callable[[], None] | None = None,
    ) -> AsyncIterator[httpx2.Response]:
        """The response, with its body unread. Raises Problem, also for what breaks while it is read."""

        async def trace(event: str, details: dict[str, Any]) -> None:
            if event == _CONNECTED:
                with suppress(OSError):
                    network.probe_while_silent(details["return_value"].get_extra_info("socket"))
            elif event == _WRITTEN and on_written and details["request"].method != b"CONNECT":
                on_written()

        def build(target: httpx2.URL) -> httpx2.Request:
            encoded = httpx2.Headers(headers, encoding="utf-8")  # type: ignore[arg-type]  # it takes a mix
            return self._http.build_request(
                method, target, headers=encoded, content=body, extensions={"trace": trace}
            )

        try:
            response = await self._send(build, url or self.url, may_sign_in)
            try:
                yield response
            finally:
                await response.aclose()
        except BROKEN as error:
            raise broken(error, self.url) from None

    async def _send(
        self, build: Callable[[httpx2.URL], httpx2.Request], url: httpx2.URL, may_sign_in: bool
    ) -> httpx2.Response:
        token = await self._oauth.token() if self._oauth else None
        redirects = tokens = 0
        while True:
            request = build(url)
            if token is not None:
                request.headers["authorization"] = f"Bearer {token}"
            response = await self._http.send(request, stream=True)
            if redirects < _MOST_REDIRECTS and (target := self._redirect(response)):
                await response.aclose()
                url, redirects = target, redirects + 1
            elif tokens < _MOST_TOKENS and self._oauth and self._oauth.is_asked_for(response):
                await response.aclose()
                token, tokens = await self._oauth.replace(token, response, may_sign_in), tokens + 1
            else:
                return response

    def _redirect(self, response: httpx2.Response) -> httpx2.URL | None:
        """Only 307 and 308 say that a POST was not acted on, and keep its body."""
        then = response.next_request
        if then is None or (response.request.method != "GET" and response.status_code not in (307, 308)):
            return None
        return then.url if self.within_origin(then.url) else None


async def read_body(response: httpx2.Response, limit: int) -> bytes | None:
    """The body, or None as soon as it passes the limit."""
    body = io.BytesIO()
    async for chunk in response.aiter_bytes():
        if body.tell() + len(chunk) > limit:
            return None
        body.write(chunk)
    return body.getvalue()


async def read_refusal(response: httpx2.Response, limit: int) -> bytes:
    """The body that goes with an error status. The status says enough if the body does not come."""
    with anyio.move_on_after(_REFUSAL_SECONDS), suppress(*BROKEN):
        return await read_body(response, limit) or b""
    return b""
