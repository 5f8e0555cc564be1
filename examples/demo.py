"""The MCP SDK's own client talks to examples/server.py through `mcp-guard run`."""

import base64
import json
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters
from mcp.types import CallToolResult
from rich.console import Console
from rich.padding import Padding

SERVER = Path(__file__).with_name("server.py")
FLAGS = ["--client", "claude-code", "--name", "example"]

console = Console(markup=False, highlight=False, emoji=False)


async def main() -> None:
    console.print(f"$ mcp-guard run {' '.join(FLAGS)} -- python examples/server.py", style="dim")
    arguments = ["-m", "mcp_guard", "run", *FLAGS, "--", sys.executable, str(SERVER)]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        log = await call(client, "1. A 3 MB result is clipped", "read_log", {})
        clipped = log.meta["mcp-guard/clipped"]
        preview, notice = (block.text for block in log.content)
        lines = preview.splitlines()
        show(*lines[:2], f"({len(lines) - 3} more lines of the preview)", lines[-1], notice)
        conclude(f"{clipped['original_bytes']:,} bytes from the server, {text_bytes(log):,} to the model.")

        [image] = (await call(client, "2. An image is kept", "screenshot", {})).content
        conclude(f"{image.mime_type}, {len(base64.b64decode(image.data)):,} bytes: media is never cut.")

        refusal = await call(client, "3. A bad call is refused", "deploy", {"replicas": "many"})
        show(*(block.text for block in refusal.content))
        conclude("The guard gave this answer itself, from the tool's schema.")

        search = {"id": clipped["id"], "grep": "ERROR"}
        found = await call(client, "4. A line that was clipped away is found", "read_clipped_example", search)
        show(*(block.text for block in found.content))
        conclude(f"{text_bytes(found):,} bytes, and the tool did not run again.")


async def call(client: Client, title: str, tool: str, arguments: dict[str, object]) -> CallToolResult:
    console.print(f"\n{title}", style="bold")
    console.print(f"{tool} {json.dumps(arguments)}", style="cyan")
    return await client.call_tool(tool, arguments)


def show(*texts: str) -> None:
    console.print(Padding("\n".join(text.rstrip() for text in texts), (0, 0, 0, 4), expand=False))


def conclude(sentence: str) -> None:
    console.print(sentence, style="green")


def text_bytes(result: CallToolResult) -> int:
    return sum(len(block.text.encode()) for block in result.content)


if __name__ == "__main__":
    anyio.run(main)
