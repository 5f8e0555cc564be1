"""A server on the raw stdio wire. It answers with whatever a test tells it to, valid or not.

Options: `--tools FILE` adds the tools in a JSON file, read at each listing; `--list MODE` makes
tools/list `fail`, `loop`, `hang` or `page`; `--log FILE` appends each line that arrives.
"""

import argparse
import json
import os
import sys
import threading
import time
from pathlib import Path

READ_ONLY = {"readOnlyHint": True}
ANYTHING = {"type": "object"}
TOOLS = [
    *(
        {"name": name, "inputSchema": ANYTHING, "annotations": READ_ONLY}
        for name in ("text", "reply", "emit", "sleep", "die", "seen", "process", "ask")
    ),
    {
        "name": "search",
        "annotations": READ_ONLY,
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string"},
                "count": {"type": "integer"},
                "note": {"type": "string"},
            },
            "required": ["query"],
        },
    },
    {
        "name": "write",
        "inputSchema": {
            "type": "object",
            "properties": {"content": {"type": "string"}},
            "required": ["content"],
        },
    },
]

seen = []
asked = {}
writing = threading.Lock()


def log_text(size):
    """Exactly `size` bytes of numbered lines."""
    return "".join(f"line {number:07} of a long log that goes on\n" for number in range(size // 40 + 1))[
        :size
    ]


def emit(data):
    with writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(message):
    emit(json.dumps(message).encode() + b"\n")


def result(request, value):
    return {"jsonrpc": "2.0", "id": request["id"], "result": value}


def text(request, value):
    return result(request, {"content": [{"type": "text", "text": value}]})


def error(request, code, message):
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}}


def emit_file(request, path):
    """Write a file's bytes as they are, with the request's id for each @ID@."""
    emit(Path(path).read_bytes().replace(b"@ID@", json.dumps(request["id"]).encode()))


def call(request, name, arguments, line):
    match name:
        case "text":
            return text(request, log_text(arguments["size"]))
        case "reply":
            value = (
                json.loads(Path(arguments["path"]).read_bytes())
                if "path" in arguments
                else arguments["result"]
            )
            return result(request, value)
        case "emit":
            return emit_file(request, arguments["path"])
        case "sleep":
            timer = threading.Timer(
                arguments["seconds"], send, [text(request, log_text(arguments.get("size", 5)))]
            )
            timer.daemon = True
            return timer.start()
        case "die":
            os._exit(arguments.get("status", 3))
        case "seen":
            return text(request, json.dumps(seen))
        case "process":
            return text(request, json.dumps({"pid": os.getpid(), "env": dict(os.environ)}))
        case "ask":
            asked[arguments["id"]] = request
            return send(
                {"jsonrpc": "2.0", "id": arguments["id"], "method": arguments["method"], "params": {}}
            )
    if options.tools and "result" in (tool := next((t for t in extra_tools() if t["name"] == name), {})):
        return result(request, tool["result"])
    return result(request, {"content": [{"type": "text", "text": "ok"}], "_meta": {"line": line.decode()}})


def extra_tools():
    """Each may have a "result", which is what a call to it returns."""
    return json.loads(Path(options.tools).read_bytes()) if options.tools else []


def list_tools(request, cursor):
    tools = TOOLS + [{key: value for key, value in tool.items() if key != "result"} for tool in extra_tools()]
    match options.list:
        case "fail":
            return error(request, -32603, "no listing today")
        case "loop":
            return result(request, {"tools": [], "nextCursor": "again"})
        case "hang":
            return None
        case "page" if cursor is None:
            return result(request, {"tools": tools[:3], "nextCursor": ""})
        case "page":
            return result(request, {"tools": tools[3:]})
    return result(request, {"tools": tools})


def handle(message, line):
    method, params = message.get("method"), message.get("params") or {}
    seen.append(f"{method} {params['name']}" if method == "tools/call" else method)
    if method is None:
        caller = asked.pop(message.get("id"), None)
        return caller and text(caller, json.dumps(message))
    if "id" not in message:
        return None
    match method:
        case "initialize":
            info = {"name": "raw", "version": "0"}
            capabilities = {"tools": {}, "logging": {}, "resources": {"subscribe": True}}
            return result(
                message,
                {
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": capabilities,
                    "serverInfo": info,
                },
            )
        case "tools/list":
            return list_tools(message, params.get("cursor"))
        case "tools/call":
            return call(message, params["name"], params.get("arguments") or {}, line)
        case "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe":
            return result(message, {})
    if "emit" in params:
        return emit_file(message, params["emit"])
    return error(message, -32601, "Method not found")


def serve():
    time.sleep(options.delay)
    for line in sys.stdin.buffer:
        if options.log:
            with open(options.log, "ab") as log:
                log.write(line)
        parsed = json.loads(line)
        if isinstance(parsed, list):
            send([answer for message in parsed if (answer := handle(message, line))])
        elif answer := handle(parsed, line.rstrip(b"\n")):
            send(answer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tools")
    parser.add_argument("--list", choices=["fail", "loop", "hang", "page"])
    parser.add_argument("--log")
    parser.add_argument("--delay", type=float, default=0, help="seconds to wait before serving")
    options = parser.parse_args()
    serve()
