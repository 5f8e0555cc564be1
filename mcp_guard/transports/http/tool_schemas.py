"""A `tools/list` of the transport's own, for when its `Mcp-Param-*` headers are in doubt."""

import itertools
import secrets
from collections.abc import Callable, Mapping

import anyio

from mcp_guard.transports.http.param_headers import ParamHeaders
from mcp_guard.transports.waiting import Wakeup
from mcp_guard.wire import codec
from mcp_guard.wire.message import Batch, Message, Received, request
from mcp_guard.wire.revisions import era_params

_MAX_PAGES = 100


class ToolSchemas(ParamHeaders):
    def __init__(self, send: Callable[[Message], None], seconds: float) -> None:
        """`seconds` is how long a listing is waited for."""
        super().__init__()
        self._send = send
        self._seconds = seconds
        prefix = f"schemas-{secrets.token_hex(4)}"  # the client may be a guard too
        self._ids = (f"{prefix}-{number}" for number in itertools.count(1))
        self._listed = Wakeup()
        self._deadline = 0.0
        self._page_id: str | None = None
        self._pages_left = 0
        self._params: Mapping[str, object] = {}
        self.was_refreshed = False

    @property
    def listing(self) -> bool:
        """Whether a listing is under way, and still worth waiting for."""
        return self._page_id is not None and anyio.current_time() < self._deadline

    async def refresh(self, call: Message) -> None:
        """List the tools, in the era of `call`. If that fails, what is known stays."""
        if not self.listing:
            self._deadline = anyio.current_time() + self._seconds
            self._pages_left = _MAX_PAGES
            self._params = era_params(call)
            self._ask(self._params)
        with anyio.CancelScope(deadline=self._deadline):
            await self._listed.wait()
        self.was_refreshed = True

    def take_own_answer(self, answer: Received) -> bool:
        """Whether it was one. A listing goes on when nobody waits any more, as a server may start slowly."""
        if self._page_id is None or isinstance(answer, Batch) or answer.id != self._page_id:
            return False
        cursor = None
        if isinstance(answer, Message):
            self.remember(answer)
            cursor = codec.get(answer.result, "nextCursor")
        if isinstance(cursor, str) and self._pages_left:
            self._ask({**self._params, "cursor": cursor})
        else:
            self._page_id = None
            self._listed.fire()
        return True

    def _ask(self, params: Mapping[str, object]) -> None:
        self._pages_left -= 1
        self._page_id = next(self._ids)
        self._send(request(self._page_id, "tools/list", params))
