"""A server, for both eras, with one tool for each awkward kind of output schema.

Each tool takes a `count` of rows. `broken` returns what its schema forbids.
"""

import json

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def table(row, **limits):
    return closed(rows={"type": "array", "items": row, **limits}, total={"type": "integer"})


def rows(count):
    return [{"id": number, "name": f"the row numbered {number}"} for number in range(count)]


def as_table(count):
    return {"rows": rows(count), "total": count}


ROW = closed(id={"type": "integer"}, name={"type": "string"})
OBJECT = {"type": "object"}
DEFINITIONS = {"row": ROW, "table": table({"$ref": "#/$defs/row"})}
FAILURE = closed(reason={"type": "string"})
MANY = 10_000

SHRINKABLE = {
    "closed": (table(ROW), as_table),
    "nested_ref": (DEFINITIONS["table"] | {"$defs": DEFINITIONS}, as_table),
    "root_ref": (OBJECT | {"$ref": "#/$defs/table", "$defs": DEFINITIONS}, as_table),
    "root_ref_with_id": (
        OBJECT | {"$id": "urn:shapes:table", "$ref": "#/$defs/table", "$defs": DEFINITIONS},
        as_table,
    ),
    "root_ref_draft_07": (
        OBJECT
        | {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "allOf": [{"$ref": "#/definitions/table"}],
            "definitions": {"row": ROW, "table": table({"$ref": "#/definitions/row"})},
        },
        as_table,
    ),
    "any_of": (OBJECT | {"anyOf": [FAILURE, table(ROW)]}, as_table),
    "one_of_with_pointer": (
        OBJECT | {"oneOf": [closed(row=ROW), table({"$ref": "#/oneOf/0/properties/row"})]},
        as_table,
    ),
    "recursive": (
        OBJECT | {"anyOf": [ROW, table({"$ref": "#"})]},
        as_table,
    ),
    "map_of_numbers": (
        OBJECT | {"additionalProperties": {"type": "integer"}},
        lambda count: {f"the key numbered {number}": number for number in range(count)},
    ),
    "constrained_keys": (table(ROW) | {"propertyNames": {"pattern": "^[a-z]+$"}}, as_table),
    "counted_keys": (table(ROW) | {"maxProperties": 2}, as_table),
    "few_min_items": (table(ROW, minItems=2), as_table),
}
UNSHRINKABLE = {
    "many_min_items": (table(ROW, minItems=MANY), as_table),
    "pattern": (
        closed(digits={"type": "string", "pattern": "^[0-9]+$"}),
        lambda count: {"digits": "0123456789" * 5 * count},
    ),
}
STATELESS_ONLY = {
    "root_array": ({"type": "array", "items": ROW}, rows),
    "root_string": ({"type": "string"}, lambda count: "one line of a text that has many\n" * count),
}
SHAPES = SHRINKABLE | UNSHRINKABLE | STATELESS_ONLY | {"broken": (FAILURE, as_table)}


async def list_tools(context, params):
    tools = [
        types.Tool(name=name, input_schema=closed(count={"type": "integer"}), output_schema=schema)
        for name, (schema, _) in SHAPES.items()
        if context.protocol_version >= "2026-07-28" or name not in STATELESS_ONLY
    ]
    return types.ListToolsResult(tools=tools)


async def call_tool(context, params):
    _, build = SHAPES[params.name]
    value = build(params.arguments["count"])
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(value))], structured_content=value)


async def serve():
    server = Server("shapes", version="0", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve)
