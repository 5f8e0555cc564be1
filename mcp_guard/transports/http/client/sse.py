"""The older HTTP+SSE transport: one stream carries all that the server sends, and names a URL to post to.

The stream is the session. It cannot be resumed, so its end is the end of the connection.
"""

import math
from contextlib import suppress

import anyio
import httpx2
from anyio.abc import TaskGroup, TaskStatus

from mcp_guard.transports.http.client.errors import (
    SessionExpired,
    TransferError,
    media_type,
    origin,
    refusal,
    refused,
)
from mcp_guard.transports.http.client.events import EVENT_STREAM, EventReader
from mcp_guard.transports.http.client.http_client import HttpClient, read_refusal
from mcp_guard.transports.http.client.transfers import OpenTransfers, Transfer
from mcp_guard.wire.message import METHOD_NOT_FOUND, Received, error_response

ENDPOINT_SECONDS = 10


class SseTransport:
    def __init__(self, client: HttpClient, transfers: OpenTransfers, tasks: TaskGroup, limit: int) -> None:
        self._client = client
        self._transfers = transfers
        self._tasks = tasks
        self._limit = limit
        self._opening = anyio.Lock()
        self._post_url: httpx2.URL | None = None

    async def open(self) -> None:
        """Open the stream unless it is open, and wait for the URL to post to. Raises TransferError."""
        async with self._opening:
            if self._post_url is None:
                try:
                    await self._tasks.start(self._listen)
                except TransferError as failure:
                    failure.may_have_run = False
                    raise

    async def carry(self, transfer: Transfer) -> None:
        """Post a packet. Its answers come on the stream. Raises TransferError or SessionExpired."""
        if transfer.method == "server/discover":  # some old servers drop the session on a method they lack
            text = "The server uses the HTTP+SSE transport, which needs the initialize handshake."
            self._transfers.deliver(error_response(transfer.id, METHOD_NOT_FOUND, text))
            return
        if self._post_url is None:
            await self.open()
        async with self._transfers.post(transfer, {}, self._post_url) as response:
            body = await read_refusal(response, self._limit)
            if response.status_code in (404, 410):
                raise SessionExpired
            if not response.is_success:
                raise refusal(response, body, transfer.waiting)

    async def _listen(self, task_status: TaskStatus[None]) -> None:
        try:
            async with self._client.request("GET", {"accept": EVENT_STREAM}, may_sign_in=True) as response:
                if not response.is_success or media_type(response) != EVENT_STREAM:
                    raise refused(response)
                await self._read(response, task_status)
                if self._post_url is None:
                    reason = f"the event stream of {origin(self._client.url)} named no endpoint to post to"
                    raise TransferError(reason, status=response.status_code)
        except TransferError:
            if self._post_url is None:
                raise
        self._transfers.close(f"the event stream from {origin(self._client.url)} ended")

    async def _read(self, response: httpx2.Response, task_status: TaskStatus[None]) -> None:
        events = EventReader(self._limit)
        with anyio.move_on_after(ENDPOINT_SECONDS) as patience:
            async for chunk in response.aiter_bytes():
                await events.read(chunk, self._deliver)
                if self._post_url is None and events.endpoint is not None:
                    self._post_url = self._resolve(response.url, events.endpoint)
                    patience.deadline = math.inf
                    task_status.started()
                await self._transfers.inbox.wait_for_room()

    async def _deliver(self, received: Received) -> None:
        self._transfers.deliver(received)

    def _resolve(self, base: httpx2.URL, endpoint: str) -> httpx2.URL:
        with suppress(httpx2.InvalidURL, ValueError):
            if self._client.within_origin(url := base.join(endpoint)):
                return url
        raise TransferError(
            f"{origin(base)} asked for messages to be posted outside its origin, which is not safe"
        )
