"""The mark that stands wherever text was cut."""

import re

MARK = re.compile(rb"\[mcp-guard: \d+ bytes cut\]")


def mark(cut_bytes: int) -> bytes:
    return b"[mcp-guard: %d bytes cut]" % cut_bytes
