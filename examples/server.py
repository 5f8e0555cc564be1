"""A small MCP server to try the guard on. One of its tools returns far too much."""

import struct
import zlib

from mcp.server.mcpserver import Image, MCPServer
from mcp.types import ToolAnnotations

READ_ONLY = ToolAnnotations(read_only_hint=True)

server = MCPServer("example", version="1.0", log_level="WARNING")


@server.tool(annotations=READ_ONLY, structured_output=False)
def read_log(lines: int = 52_000) -> str:
    """The build log: about 3 MB, with one ERROR line deep inside."""
    log = [
        f"step {step:05} INFO compiled src/module_{step % 997:03}.c with no warnings" for step in range(lines)
    ]
    if log:
        failed = len(log) * 2 // 3
        log[failed] = f"step {failed:05} ERROR cannot link: libssl.so.3 is missing"
    return "\n".join(log)


@server.tool(annotations=READ_ONLY)
def screenshot() -> Image:
    """A PNG of about 200 KB."""
    side = 256
    rows = (b"\0" + bytes(value for x in range(side) for value in (x, y, 160)) for y in range(side))
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(rows), level=0),
        b"IEND",
    ]
    body = b"".join((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    return Image(data=b"\x89PNG\r\n\x1a\n" + body, format="png")


@server.tool(structured_output=False)
def deploy(service: str, replicas: int) -> str:
    """Pretend to deploy a service."""
    return f"Deployed {replicas} replicas of {service}."


if __name__ == "__main__":
    server.run()
