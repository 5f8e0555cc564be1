"""The real server on a real socket, with the test in the place of the relay."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

import pytest
import uvicorn.server

from mcp_guard.config.settings import Settings
from mcp_guard.transports.endpoint import Closed
from mcp_guard.transports.http.server import exchange
from mcp_guard.transports.http.server.http_server import HttpServer
from mcp_guard.wire.parse import parse
from tests.support.http_client import INITIALIZE, connect, request


class Upstream:
    def __init__(self, endpoint, scope):
        self.endpoint, self.scope = endpoint, scope
        self.arrivals = asyncio.Queue()
        self.closed = asyncio.Event()

    async def run(self):
        with suppress(Closed):
            while True:
                self.arrivals.put_nowait(await self.endpoint.receive())
        self.closed.set()

    async def next(self):
        return json.loads((await self.arrivals.get()).raw)

    def send(self, message, origin=None):
        packet = parse(message if isinstance(message, bytes) else json.dumps(message).encode())
        if origin is not None:
            packet.origin = origin
        self.endpoint.send(packet)

    def answer(self, asked, result=None):
        self.send({"jsonrpc": "2.0", "id": asked["id"], "result": result or {}})


class Front:
    def __init__(self, stack, settings):
        self.server = HttpServer(Settings(**settings), "127.0.0.1", 0)
        self.http = connect(self.server.url)
        self.upstreams, self.stops = asyncio.Queue(), asyncio.Queue()
        self.running = asyncio.create_task(self.server.run(self._serve, self.stops.get))
        self._stack = stack
        stack.push_async_callback(self._stop)

    async def _serve(self, endpoint, scope):
        upstream = Upstream(endpoint, scope)
        self.upstreams.put_nowait(upstream)
        await upstream.run()

    async def _stop(self):
        await self.http.aclose()
        self.stops.put_nowait("stop")
        self.stops.put_nowait("now")
        await self.running

    def post(self, path="/mcp", **arguments):
        """A task that gives the response as soon as it has begun."""
        return self.begin("POST", path, **arguments)

    def begin(self, method, path, **arguments):
        task = asyncio.create_task(
            self.http.send(self.http.build_request(method, path, **arguments), stream=True)
        )
        self._stack.callback(task.cancel)
        return task

    async def session(self):
        """The session's header, and its upstream."""
        opening = self.post(json=request(0, "initialize", INITIALIZE))
        upstream = await self.upstreams.get()
        upstream.answer(await upstream.next())
        response = await opening
        await response.aread()
        return {"mcp-session-id": response.headers["mcp-session-id"]}, upstream


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    """uvicorn sleeps a tenth of a second twice as it stops."""
    hurried = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 20)})
    monkeypatch.setattr(uvicorn.server, "asyncio", hurried)
    monkeypatch.setattr(exchange, "_DISCARD_SECONDS", 0.5)


@pytest.fixture
async def start():
    async with AsyncExitStack() as stack:
        yield lambda **settings: Front(stack, settings)


@pytest.fixture
async def front(start):
    return start()
