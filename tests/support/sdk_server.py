"""A server on the Python SDK, for both eras: `python sdk_server.py [stdio|http|sse] [PORT]`.

On HTTP it takes a free loopback port unless given one, and prints its URL. `sdk_process` starts it.
`--json` answers without streams, and `--resumable` keeps events for a client that comes back.
`--oauth TOKEN_SECONDS` demands tokens, from the authorization server in `sdk_authorizer`.
"""

import argparse
import socket
import warnings
from typing import Annotated

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Elicit, Image, ListRoots, MCPServer, Resolve, Sample
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.shared.exceptions import MCPDeprecationWarning
from pydantic import BaseModel, ConfigDict, Field
from raw_server import log_text
from sdk_authorizer import Authorizer
from sdk_process import image_bytes

warnings.simplefilter("ignore", MCPDeprecationWarning)
parser = argparse.ArgumentParser()
parser.add_argument("transport", nargs="?", default="stdio", choices=["stdio", "http", "sse"])
parser.add_argument("port", nargs="?", type=int, default=0)
parser.add_argument("--json", action="store_true")
parser.add_argument("--resumable", action="store_true")
parser.add_argument("--oauth", type=int, metavar="TOKEN_SECONDS")
options = parser.parse_args()
settings = {}
if options.transport != "stdio":
    listener = socket.create_server(("127.0.0.1", options.port), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    url = origin + ("/sse" if options.transport == "sse" else "/mcp")
    if options.oauth:
        authorizer = Authorizer(options.oauth)
        settings = authorizer.settings(origin, url)

server = MCPServer("sdk", log_level="WARNING", **settings)
read_only = server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
slow_calls = {}
writes = []


class Record(BaseModel):
    id: int
    name: str
    note: str


class Records(BaseModel):
    rows: list[Record]
    total: int


class StrictRecords(Records):
    model_config = ConfigDict(extra="forbid")


class Name(BaseModel):
    name: str


def rows(count):
    return [Record(id=n, name=f"record {n}", note="a few words to give it some size") for n in range(count)]


@read_only
async def echo(message: str, times: int = 1) -> str:
    """The message, repeated."""
    return message * times


@read_only
async def text(size: int) -> str:
    """`log_text(size)`, in both views."""
    return log_text(size)


@read_only
async def records(count: int) -> Records:
    return Records(rows=rows(count), total=count)


@read_only
async def strict_records(count: int) -> StrictRecords:
    """As `records`, under `additionalProperties: false`."""
    return StrictRecords(rows=rows(count), total=count)


@read_only
async def image(size: int) -> Image:
    """`image_bytes(size)`."""
    return Image(data=image_bytes(size), format="png")


@read_only
async def progress(ctx: Context, steps: int = 3) -> str:
    for step in range(1, steps + 1):
        await ctx.report_progress(step, steps)
    return "done"


@read_only
async def slow(key: str = "", seconds: float = 60) -> str:
    slow_calls[key] = "running"
    try:
        await anyio.sleep(seconds)
    except anyio.get_cancelled_exc_class():
        slow_calls[key] = "cancelled"
        raise
    slow_calls[key] = "finished"
    return "finished"


@read_only
async def slow_state(key: str = "", until: str = "") -> str:
    """Where the slow call with this key stands: unknown, running, cancelled or finished.

    With `until`, waits up to 20 s for that state first.
    """
    with anyio.move_on_after(20):
        while until and slow_calls.get(key) != until:  # noqa: ASYNC110 - the simplest wait on a dict
            await anyio.sleep(0.01)
    return slow_calls.get(key, "unknown")


def ask_model(prompt: str) -> Sample:
    content = types.TextContent(type="text", text=prompt)
    return Sample([types.SamplingMessage(role="user", content=content)], max_tokens=100)


def ask_user() -> Elicit[Name]:
    return Elicit("What is your name?", Name)


def ask_roots() -> ListRoots:
    return ListRoots()


@read_only
async def sample(prompt: str, answer: Annotated[types.CreateMessageResult, Resolve(ask_model)]) -> str:
    """The text with which the client's model answers."""
    return answer.content.text


@read_only
async def elicit(answer: Annotated[Name, Resolve(ask_user)]) -> str:
    """The `name` that the user gives."""
    return answer.name


@read_only
async def roots(answer: Annotated[types.ListRootsResult, Resolve(ask_roots)]) -> str:
    """The client's roots, one URI a line."""
    return "\n".join(str(root.uri) for root in answer.roots)


@read_only
async def log(ctx: Context, message: str) -> str:
    await ctx.info(message)
    return "logged"


@server.tool()
async def write(content: str) -> str:
    """Changes state: `written` shows the size of each write."""
    writes.append(len(content))
    return f"wrote {len(content)} characters"


@read_only
async def written() -> list[int]:
    return writes


@read_only
async def regional(
    ctx: Context, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]
) -> str:
    """The argument and the header that mirrors it, with a space between."""
    return f"{region} {(ctx.headers or {}).get('mcp-param-region')}"


@read_only
async def header(ctx: Context, name: str) -> str:
    """One HTTP header of this request, or nothing."""
    return (ctx.headers or {}).get(name, "")


@server.tool()
async def hang_up(ctx: Context) -> str:
    """A write that, with `--resumable`, ends its stream before it answers."""
    writes.append(0)
    await ctx.close_sse_stream()
    await ctx.report_progress(1, 1)
    return "answered after hanging up"


@server.resource("note://readme")
def readme() -> str:
    return "a fixed resource"


@server.resource("text://{size}")
def sized_resource(size: str) -> str:
    return log_text(int(size))


@server.prompt()
def greet(name: str) -> str:
    return f"Say hello to {name}."


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[n for n in ("Ada", "Alan", "Grace") if n.startswith(argument.value)])


class Events(EventStore):
    def __init__(self):
        self._events = []

    async def store_event(self, stream_id, message):
        self._events.append((stream_id, message))
        return str(len(self._events))

    async def replay_events_after(self, last_event_id, send_callback):
        wanted = self._events[int(last_event_id) - 1][0]
        for number, (stream_id, message) in enumerate(self._events, 1):
            if number > int(last_event_id) and stream_id == wanted and message is not None:
                await send_callback(EventMessage(message, str(number)))
        return wanted


def serve_http():
    if options.oauth:
        server.custom_route("/control", ["GET"])(authorizer.control)
    if options.transport == "sse":
        app = server.sse_app()
    else:
        resumable = {"event_store": Events(), "retry_interval": 50} if options.resumable else {}
        app = server.streamable_http_app(json_response=options.json, **resumable)
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


if __name__ == "__main__":
    server.run() if options.transport == "stdio" else serve_http()
