"""When to use OAuth, and the token in use. The SDK is imported only once there is something for it to do."""

import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import httpx2
import platformdirs
from anyio.abc import TaskGroup

from mcp_guard.transports.http.imports import preload

if TYPE_CHECKING:
    from mcp_guard.transports.http.client.account import Account


def token_folder(url: httpx2.URL) -> Path:
    """One for each server, so that deleting it signs out of that server alone."""
    host = re.sub(r"[^\w.-]", "_", url.raw_host.decode())[:100]
    digest = hashlib.sha256(str(url).encode()).hexdigest()[:16]
    return platformdirs.user_data_path("mcp-guard", appauthor=False) / "oauth" / f"{host}-{digest}"


class OAuth:
    def __init__(self, url: httpx2.URL, tasks: TaskGroup) -> None:
        self._url = url
        self._tasks = tasks
        self._folder = token_folder(url)
        self._in_use = os.path.isdir(self._folder)
        self._account: Account | None = None

    @staticmethod
    def is_asked_for(response: httpx2.Response) -> bool:
        if response.status_code == 403:
            return "insufficient_scope" in response.headers.get("www-authenticate", "")
        return response.status_code == 401

    async def token(self) -> str | None:
        """The stored token, refreshed if it is about to expire."""
        return await (await self._open()).token() if self._in_use else None

    async def replace(self, rejected: str | None, response: httpx2.Response, may_sign_in: bool) -> str:
        """Another token to try, after the server turned a request away. Raises Problem."""
        self._in_use = True
        return await (await self._open()).replace(rejected, response, may_sign_in)

    async def _open(self) -> "Account":
        await preload("mcp_guard.transports.http.client.account")
        from mcp_guard.transports.http.client.account import Account

        self._account = self._account or Account(self._url, self._folder, self._tasks)
        return self._account
