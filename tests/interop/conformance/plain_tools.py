"""Tools that finish in one request."""

import anyio
from mcp import MCPError, types
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.subscriptions import PromptsListChanged, ToolsListChanged

from tests.interop.conformance.parts import AUDIO, IMAGE, embedded, form, said, text, tool

MISSING_CAPABILITY = -32021
changes = InMemorySubscriptionBus()


def constant(name, result, schema=None):
    @tool(name, schema)
    async def handler(context, params):
        return result


constant("test_simple_text", said("plain words"))
constant("test_image_content", {"content": [IMAGE]})
constant("test_audio_content", {"content": [AUDIO]})
constant("test_embedded_resource", {"content": [embedded("test://embedded-resource")]})
constant("test_multiple_content_types", {"content": [text("three kinds"), IMAGE, embedded("test://mixed")]})
constant("test_error_handling", said("this tool always fails") | {"isError": True})
constant(
    "test_headers",
    said("the header agreed"),
    {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
)
constant(
    "json_schema_2020_12_tool",
    said("noted"),
    {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", **form(street="string", city="string")}},
        "properties": {
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"enum": ["phone", "email"]},
            **form(name="string", phone="string", email="string")["properties"],
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
)


@tool("test_tool_with_logging")
@tool("test_logging_tool")
async def log_three_times(context, params):
    for stage in ("started", "working", "finished"):
        await context.session.send_log_message("info", stage, related_request_id=context.request_id)
        await anyio.sleep(0.05)
    return said("logged")


@tool("test_tool_with_progress")
async def report_progress(context, params):
    for done in (0, 50, 100):
        await context.session.report_progress(done, 100)
        await anyio.sleep(0.05)
    return said("finished")


@tool("test_reconnection")
async def hang_up_before_answering(context, params):
    if context.close_sse_stream:
        await context.close_sse_stream()
    await anyio.sleep(0.1)
    return said("answered")


@tool("test_sampling", form(prompt="string"))
async def sample(context, params):
    message = types.SamplingMessage(role="user", content=text(params.arguments["prompt"]))
    reply = await context.session.create_message(
        [message], max_tokens=100, related_request_id=context.request_id
    )
    return said(f"LLM response: {reply.content.text}")


def eliciting(name, schema, arguments=None):
    @tool(name, arguments)
    async def handler(context, params):
        message = (params.arguments or {}).get("message", "Fill this in.")
        reply = await context.session.elicit_form(message, schema, related_request_id=context.request_id)
        return said(f"Elicitation completed: action={reply.action}, content={reply.content}")


def fields(**properties):
    return {"type": "object", "properties": properties}


OPTIONS = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]

eliciting("test_elicitation", form(username="string", email="string"), form(message="string"))
eliciting(
    "test_elicitation_sep1034_defaults",
    fields(
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
)
eliciting(
    "test_elicitation_sep1330_enums",
    fields(
        untitledSingle={"type": "string", "enum": OPTIONS},
        titledSingle={"type": "string", "oneOf": TITLED},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": {"type": "string", "enum": OPTIONS}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
)


@tool("test_missing_capability")
async def demand_sampling(context, params):
    if context.session.client_capabilities.sampling is None:
        raise MCPError(MISSING_CAPABILITY, "Sampling is needed.", {"requiredCapabilities": {"sampling": {}}})
    return said("sampling is there")


@tool("test_trigger_tool_change")
async def announce_tools(context, params):
    await changes.publish(ToolsListChanged())
    return said("announced")


@tool("test_trigger_prompt_change")
async def announce_prompts(context, params):
    await changes.publish(PromptsListChanged())
    return said("announced")
