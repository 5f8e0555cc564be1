"""Check a stateless call's `Mcp-Param-*` headers, which takes the tool's schema.

A client may have listed the tools through another replica, or long ago. So we list them ourselves
before the first call, and again before we refuse one. A listing that fails refuses nothing.
"""

import itertools
from collections.abc import Callable, Mapping

import anyio

from mcp_guard.transports.http.param_headers import ParamHeaders
from mcp_guard.transports.pulse import Pulse
from mcp_guard.wire import codec
from mcp_guard.wire.message import Message, request
from mcp_guard.wire.revisions import era_params

_LISTING_SECONDS = 2
_MAX_PAGES = 100


class ToolSchemas:
    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send
        self._headers = ParamHeaders()
        self.remember = self._headers.remember
        self._numbers = itertools.count(1)
        self._listed = Pulse()
        self._listed_once = False
        self._deadline = 0.0
        self._page_id: str | None = None
        self._pages_left = 0
        self._params: Mapping[str, object] = {}

    @property
    def listing(self) -> bool:
        """Whether a listing is under way, and still worth waiting for."""
        return self._page_id is not None and anyio.current_time() < self._deadline

    async def mismatch(self, call: Message, headers: Mapping[str, str]) -> str | None:
        """How the headers disagree with the call, if they do."""
        if self._listed_once and self._headers.mismatch(call, headers) is None:
            return None
        if not self.listing:
            self._list(call)
        with anyio.CancelScope(deadline=self._deadline):
            await self._listed.wait()
        self._listed_once = True
        return self._headers.mismatch(call, headers)

    def take_own_answer(self, answer: Message) -> None:
        """A listing goes on when nobody waits for it any more, as the server may be slow to start."""
        if self._page_id is None or answer.id != self._page_id:
            return
        self.remember(answer)
        cursor = codec.get(answer.result, "nextCursor")
        if isinstance(cursor, str) and self._pages_left:
            self._ask({**self._params, "cursor": cursor})
        else:
            self._page_id = None
            self._listed.fire()

    def _list(self, call: Message) -> None:
        self._deadline = anyio.current_time() + _LISTING_SECONDS
        self._pages_left = _MAX_PAGES
        self._params = era_params(call)
        self._ask(self._params)

    def _ask(self, params: Mapping[str, object]) -> None:
        self._pages_left -= 1
        self._page_id = f"schemas-{next(self._numbers)}"
        self._send(request(self._page_id, "tools/list", params))
