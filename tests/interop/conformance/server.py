"""The server that the conformance suite's scenarios describe, on `stdio` or `http`.

On HTTP it takes a free loopback port and prints its URL.
"""

import json
import re
import socket
import sys
import warnings

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPDeprecationWarning

from tests.interop.conformance.asking_tools import PREFIX, input_required, question
from tests.interop.conformance.parts import IMAGE, PNG, TOOLS, embedded, text
from tests.interop.conformance.plain_tools import changes

RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "fixed text"},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
    "test://watched-resource": {"mimeType": "text/plain", "text": "watched text"},
}
ASKING_PROMPT = PREFIX + "prompt"
PROMPTS = {
    "test_simple_prompt": ([], lambda: [text("a prompt")]),
    "test_prompt_with_arguments": (["arg1", "arg2"], lambda arg1, arg2: [text(f"{arg1} and {arg2}")]),
    "test_prompt_with_embedded_resource": (["resourceUri"], lambda uri: [embedded(uri), text("Read it.")]),
    "test_prompt_with_image": ([], lambda: [IMAGE, text("Look at it.")]),
    ASKING_PROMPT: ([], lambda: [text("a prompt with context")]),
}


def find(table, name):
    if name not in table:
        raise MCPError(types.INVALID_PARAMS, f"Unknown name: {name}")
    return table[name]


async def list_tools(context, params):
    return types.ListToolsResult(tools=[definition for definition, _ in TOOLS.values()])


async def call_tool(context, params):
    _, handler = find(TOOLS, params.name)
    result = await handler(context, params)
    return (types.CallToolResult if "content" in result else types.InputRequiredResult).model_validate(result)


async def list_resources(context, params):
    resources = [{"uri": uri, "name": uri, "description": "fixed"} for uri in RESOURCES]
    return types.ListResourcesResult(resources=resources)


async def list_templates(context, params):
    template = {"uriTemplate": "test://template/{id}/data", "name": "data"}
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(context, params):
    if match := re.fullmatch(r"test://template/(\w+)/data", params.uri):
        body = {"mimeType": "application/json", "text": json.dumps({"id": match[1]})}
    elif not (body := RESOURCES.get(params.uri)):
        raise MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": params.uri})
    return types.ReadResourceResult(contents=[{"uri": params.uri, **body}])


async def list_prompts(context, params):
    prompts = [
        {"name": name, "description": name, "arguments": [{"name": key, "required": True} for key in keys]}
        for name, (keys, _) in PROMPTS.items()
    ]
    return types.ListPromptsResult(prompts=prompts)


async def get_prompt(context, params):
    keys, blocks = find(PROMPTS, params.name)
    if params.name == ASKING_PROMPT and not params.input_responses:
        result = input_required({"user_context": question(context="string")})
        return types.InputRequiredResult.model_validate(result)
    values = [params.arguments[key] for key in keys]
    return types.GetPromptResult(messages=[{"role": "user", "content": block} for block in blocks(*values)])


async def complete(context, params):
    return types.CompleteResult(completion={"values": [params.argument.value + "is"]})


async def accept(context, params):
    return types.EmptyResult()


def build():
    server = Server(
        "conformance",
        version="0",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_subscribe_resource=accept,
        on_unsubscribe_resource=accept,
        on_subscriptions_listen=ListenHandler(changes),
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_completion=complete,
        on_set_logging_level=accept,
    )
    server.middleware.append(RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience="suite"))
    return server


async def serve_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def serve_http(server):
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])


if __name__ == "__main__":
    warnings.simplefilter("ignore", MCPDeprecationWarning)
    if sys.argv[1] == "stdio":
        anyio.run(serve_stdio, build())
    else:
        serve_http(build())
