"""What the hub tells its runtime to do."""

from dataclasses import dataclass

from mcp_guard.guard.actions import ToClient
from mcp_guard.wire.message import Message


@dataclass(slots=True)
class ToServer:
    name: str
    message: Message


Action = ToClient | ToServer
