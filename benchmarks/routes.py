"""The ways to reach a site's upstream. Each returns a client that has done its handshake."""

import json
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from benchmarks.cases import CAP
from benchmarks.clients import Client, Connection, HttpClient, SseClient, StdioClient
from benchmarks.install import program
from benchmarks.scratch import HERE, Command, Site

GUARD = Path(sys.executable).with_name("mcp-guard")

AnyClient = TypeVar("AnyClient", bound=Client)
Route = Callable[..., Client]


def direct(site: Site, *_flags: str) -> StdioClient:
    return _stdio(site, site.upstream)


def bare_pipe(site: Site) -> StdioClient:
    return _stdio(site, [sys.executable, HERE / "bare_pipe.py", *site.upstream])


def guard(site: Site, *flags: str) -> StdioClient:
    return _stdio(site, [GUARD, "run", *flags, "--", *site.upstream])


def guard_with_servers(site: Site, *flags: str, count: int = 2) -> StdioClient:
    command, *arguments = site.upstream
    table = f"command = {json.dumps(command)}\nargs = {json.dumps(arguments)}\n"
    config = site.write("servers.toml", "".join(f"[servers.s{number}]\n{table}" for number in range(count)))
    return _stdio(site, [GUARD, "run", *flags, "--config", config], prefix="s0__")


def guard_with_url(site: Site, *flags: str) -> StdioClient:
    port = site.listen([sys.executable, HERE / "http_upstream.py", site.folder, "{port}"])
    return _stdio(site, [GUARD, "run", *flags, "--url", f"http://127.0.0.1:{port}/mcp"])


def fastmcp(site: Site) -> StdioClient:
    return _stdio(site, [program("fastmcp", "python"), HERE / "fastmcp_proxy.py", str(CAP), *site.upstream])


def jmunch(site: Site) -> StdioClient:
    command, *arguments = site.upstream
    upstream = f"[upstream]\ncommand = {json.dumps(command)}\nargs = {json.dumps(arguments)}\n"
    config = site.write("jmunch.toml", f"threshold_tokens = {CAP // 4}\n{upstream}")
    return _stdio(site, [program("jmunch-mcp", "jmunch-mcp"), "--config", config])


def listening_guard(site: Site, *flags: str) -> int:
    return site.listen([GUARD, "run", *flags, "--listen", "127.0.0.1:{port}", "--", *site.upstream])


def listening_mcp_proxy(site: Site) -> int:
    # At its default level it logs several lines a call.
    flags = ["--log-level", "WARNING", "--host", "127.0.0.1", "--port", "{port}"]
    return site.listen([program("mcp-proxy", "mcp-proxy"), *flags, "--", *site.upstream])


def on_mcp(site: Site, port: int) -> HttpClient:
    return _initialized(HttpClient(_connect(site, port)))


def on_sse(site: Site, port: int) -> SseClient:
    return _initialized(SseClient(_connect(site, port), _connect(site, port)))


def _connect(site: Site, port: int) -> Connection:
    return site.enter_context(closing(Connection(port)))


def _stdio(site: Site, command: Command, prefix: str = "") -> StdioClient:
    return _initialized(StdioClient(site.start(command), prefix))


def _initialized(client: AnyClient) -> AnyClient:
    client.initialize()
    return client
