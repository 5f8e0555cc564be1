"""The server behind every contender: `upstream.py FOLDER [DELAY_SECONDS]`.

It answers from files that hold results already encoded, so that it costs next to nothing.
"""

import json
import os
import sys
import time
from functools import cache

_LONG_LINE_BYTES = 1 << 16


@cache
def encoded(folder: str, name: str) -> bytes:
    with open(os.path.join(folder, f"{name}.json"), "rb") as file:
        return file.read()


def answer(folder: str, line: bytes) -> list[bytes]:
    """The pieces of the response, or none for a notification."""
    if len(line) > _LONG_LINE_BYTES:  # large arguments come last, and need no reading
        line = line[: line.index(b',"arguments":')] + b"}}"
    request = json.loads(line)
    if "id" not in request:
        return []
    key = b"result"
    match request["method"]:
        case "tools/call":
            value = encoded(folder, request["params"]["name"])
        case "tools/list":
            value = encoded(folder, "tools")
        case "initialize":
            value = b'{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},'
            value += b'"serverInfo":{"name":"upstream","version":"1"}}'
        case "ping":
            value = b"{}"
        case _:
            key, value = b"error", b'{"code":-32601,"message":"Method not found"}'
    return [b'{"jsonrpc":"2.0","id":%b,"%b":' % (json.dumps(request["id"]).encode(), key), value, b"}\n"]


def serve(folder: str, delay_seconds: str = "0") -> None:
    time.sleep(float(delay_seconds))
    with open(0, "rb", buffering=1 << 20) as stdin, open(1, "wb", buffering=1 << 16) as stdout:
        for line in stdin:
            stdout.writelines(answer(folder, line))
            stdout.flush()


if __name__ == "__main__":
    serve(*sys.argv[1:])
