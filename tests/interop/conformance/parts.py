"""Pieces of messages, and the table of tools."""

import base64

TOOLS = {}
"""Name to (definition, handler). A handler takes (context, params) and returns a result as a dict."""

# The suite looks at the shape of media, not at what they show.
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": base64.b64encode(b"RIFF\4\0\0\0WAVE").decode(), "mimeType": "audio/wav"}


def tool(name, schema=None):
    def register(handler):
        definition = {"name": name, "description": name.replace("_", " "), "inputSchema": schema or form()}
        TOOLS[name] = definition, handler
        return handler

    return register


def form(**field_types):
    """The schema of an object whose fields are all required."""
    properties = {name: {"type": kind} for name, kind in field_types.items()}
    return {"type": "object", "properties": properties, "required": list(properties)}


def text(value):
    return {"type": "text", "text": value}


def embedded(uri, value="embedded text"):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": value}}


def said(value):
    return {"content": [text(value)]}
