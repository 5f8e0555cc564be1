"""What is known of a finished tool call: names, sizes and times, never content."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["ok", "error", "refused", "failed", "cancelled"]
"""`error` is the server's own, `refused` never reached it, and `failed` got no usable answer."""


@dataclass(frozen=True, slots=True)
class CallRecord:
    server: str
    tool: str
    outcome: Outcome
    seconds: float
    argument_bytes: int
    result_bytes: int = 0
    """The larger of the result's two views as the server sent it: the size that the cap is held against."""
    sent_bytes: int = 0
    """The same measure of what the client got, notice included."""
    clipped: bool = False
    repaired: bool = False
    shrunk: bool = False
    retrieval: bool = False
    """Whether it is a call of the guard's own retrieval tool."""
    original: str = ""
    """A digest of the id that the call's result was stored under, or that a retrieval asked for."""
