"""Real SDK clients behind one blocking interface, so that a scenario is written once for all of them."""

import json
import os
import queue
import warnings
from contextlib import ExitStack, contextmanager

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
    """Results are plain JSON. A subclass gives `greeting`, `request`, `start_call` and `_next_event`."""

    def __init__(self):
        self._events = []

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def call_with_progress(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments}, progress=True)

    def wait_for(self, method, holding=""):
        """Take the first notification or request of this kind that holds a text, and give its params."""
        while True:
            for event in self._events:
                if event["method"] == method and holding in json.dumps(event["params"]):
                    self._events.remove(event)
                    return event["params"]
            self._events.append(self._next_event())


def plain(model):
    return model and model.model_dump(mode="json", by_alias=True, exclude_unset=True)


async def ignore(*_):
    """ServerRequests for progress, which arrives with the other notifications."""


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
        )

    @property
    def greeting(self):
        return {
            "revision": self.sdk.protocol_version,
            "serverInfo": plain(self.sdk.server_info),
            "capabilities": plain(self.sdk.server_capabilities),
            "instructions": self.sdk.instructions,
        }

    def request(self, method, params=None, progress=False):
        try:
            with warnings.catch_warnings(action="ignore"):  # the SDK deprecates the older era's methods
                return plain(self._portal.call(self._send, method, params or {}, progress))
        except MCPError as error:
            raise RequestFailed(error.code, error.message) from error
        except RuntimeError as error:  # a result that breaks its tool's output schema
            raise RequestFailed(None, str(error)) from error

    def start_call(self, tool, /, **arguments):
        """Leave a call running, with progress. Gives the function that cancels it."""
        params = {"name": tool, "arguments": arguments}
        return self._portal.start_task_soon(self._send, "tools/call", params, True).cancel

    async def _send(self, method, params, progress):
        sdk = self.sdk
        if method == "tools/call":
            name, arguments, meta = params["name"], params["arguments"], params.get("_meta")
            return await sdk.call_tool(
                name, arguments, meta=meta, progress_callback=ignore if progress else None
            )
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
