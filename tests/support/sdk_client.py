"""Real SDK clients behind one blocking interface, so that a scenario is written once for all of them."""

import os
import queue
import warnings
from contextlib import ExitStack, contextmanager

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client

ANSWERS = {
    "sampling/createMessage": {
        "role": "assistant",
        "content": {"type": "text", "text": "a sampled reply"},
        "model": "scripted",
    },
    "elicitation/create": {"action": "accept", "content": {"name": "Ada"}},
    "roots/list": {"roots": [{"uri": "file:///nowhere/project", "name": "project"}]},
}
"""What every client replies when the server asks."""


class RequestFailed(Exception):
    """The server answered with an error, or the client rejected the answer."""

    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message


class SteppedClient:
    """Results are plain JSON values. A subclass gives `greeting`, `request` and `_next_event`."""

    def __init__(self):
        self._events = []

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def call_with_progress(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments}, progress=True)

    def call_and_cancel(self, tool, /, **arguments):
        """Cancel at the first progress. None, unless the result came first."""
        return self.request("tools/call", {"name": tool, "arguments": arguments}, progress=True, cancel=True)

    def wait_for(self, method, count=1):
        """The params of the first `count` notifications or requests of a kind that the server sent."""
        while len(found := [event["params"] for event in self._events if event["method"] == method]) < count:
            self._events.append(self._next_event())
        return found[:count]


def plain(model):
    return model and model.model_dump(mode="json", by_alias=True, exclude_unset=True)


class PythonClient(SteppedClient):
    def __init__(self, portal, target, mode):
        super().__init__()
        self._portal = portal
        self._arrivals = queue.Queue()
        self.sdk = Client(
            target,
            mode=mode,
            sampling_callback=self._answer("sampling/createMessage", types.CreateMessageResult),
            elicitation_callback=self._answer("elicitation/create", types.ElicitResult),
            list_roots_callback=self._answer("roots/list", types.ListRootsResult),
            message_handler=self._notice,
            log_level="debug",
        )

    @property
    def greeting(self):
        return {
            "revision": self.sdk.protocol_version,
            "serverInfo": plain(self.sdk.server_info),
            "capabilities": plain(self.sdk.server_capabilities),
            "instructions": self.sdk.instructions,
        }

    def request(self, method, params=None, **options):
        try:
            with warnings.catch_warnings(action="ignore"):  # the SDK deprecates the older era's methods
                return plain(self._portal.call(self._send, method, params or {}, options))
        except MCPError as error:
            raise RequestFailed(error.code, error.message) from error

    async def _send(self, method, params, options):
        sdk = self.sdk
        if method == "tools/call":
            return await self._call(params, **options)
        return await {
            "completion/complete": lambda ref, argument: sdk.complete(types.PromptReference(**ref), argument),
            "logging/setLevel": sdk.set_logging_level,
            "notifications/roots/list_changed": sdk.send_roots_list_changed,
            "ping": sdk.send_ping,
            "prompts/get": sdk.get_prompt,
            "prompts/list": sdk.list_prompts,
            "resources/list": sdk.list_resources,
            "resources/read": sdk.read_resource,
            "resources/subscribe": sdk.subscribe_resource,
            "resources/templates/list": sdk.list_resource_templates,
            "tools/list": sdk.list_tools,
        }[method](**params)

    async def _call(self, params, progress=False, cancel=False):
        async def on_progress(*_):
            if cancel:
                scope.cancel()

        with anyio.CancelScope() as scope:
            return await self.sdk.call_tool(**params, progress_callback=on_progress if progress else None)

    def _answer(self, method, result_type):
        async def callback(_context, params=None):
            self._arrivals.put({"method": method, "params": plain(params) or {}})
            return result_type.model_validate(ANSWERS[method])

        return callback

    async def _notice(self, message):
        if not isinstance(message, Exception):
            self._arrivals.put({"method": message.method, "params": plain(message.params) or {}})

    def _next_event(self):
        return self._arrivals.get(timeout=60)


@contextmanager
def python_client(target, mode):
    """`target` is a command as a list, or a URL. `mode` is "legacy", or "auto" to try the stateless era."""
    if isinstance(target, list):
        target = StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ))
    elif target.endswith("/sse"):
        target = sse_client(target)
    with start_blocking_portal() as portal, ExitStack() as stack:
        client = PythonClient(portal, target, mode)
        # Leaving through the stack keeps a failed assertion from being wrapped in the SDK's task groups.
        connection = portal.wrap_async_context_manager(client.sdk)
        connection.__enter__()
        stack.callback(connection.__exit__, None, None, None)
        yield client
