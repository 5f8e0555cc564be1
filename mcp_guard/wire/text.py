"""Cutting text: where a cut may fall, the mark that it leaves, and how its place in JSON is written."""

import codecs
import re
from collections.abc import Iterable

from mcp_guard.wire import codec


def text_start(text: bytes) -> int:
    """Where the first line starts: after the BOM, if there is one."""
    return len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)


def utf8_floor(text: bytes, offset: int) -> int:
    """The nearest boundary at or before `offset`."""
    offset = max(0, min(offset, len(text)))
    while 0 < offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def utf8_ceiling(text: bytes, offset: int) -> int:
    """The nearest boundary at or after `offset`."""
    offset = max(0, min(offset, len(text)))
    while offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset += 1
    return offset


MARK = re.compile(rb"\[mcp-guard: \d+ bytes cut\]")


def mark(cut_bytes: int) -> bytes:
    return b"[mcp-guard: %d bytes cut]" % cut_bytes


Path = tuple[str | int, ...]

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_STEP = re.compile(rf"\.({_IDENTIFIER.pattern})|\.({_QUOTED})|\.?\[(-?[0-9]{{1,18}}|{_QUOTED})\]")


def key_name(key: str) -> str:
    return key if _IDENTIFIER.fullmatch(key) else codec.dumps(key).decode()


def jq_path(path: Path) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{key_name(step)}" for step in path)
    return steps if steps.startswith(".") else f".{steps}"


def read_jq_path(text: str) -> Path | None:
    """The place that `jq_path` writes this way, or None if it is no plain path."""
    steps = list(_STEP.finditer(text))
    if "".join(step[0] for step in steps) != text and text != ".":
        return None
    try:
        return tuple(step[1] or codec.loads(step[2] or step[3]) for step in steps)
    except codec.UNREADABLE:
        return None


def fitting(sentences: Iterable[Iterable[str]], room: int, text: str = "") -> str:
    """`text` with each sentence in the first of its forms that still fits in `room` bytes."""
    for forms in sentences:
        longer = (f"{text} {form}".strip() for form in forms)
        text = next((candidate for candidate in longer if len(candidate.encode()) <= room), text)
    return text


def abridge(text: str, most: int) -> str:
    """Someone else's text, at a length that fits in a sentence of ours."""
    return text if len(text) <= most else f"{text[: most - 3]}..."


def abridge_bytes(text: str, most_bytes: int) -> str:
    encoded = text.encode(errors="replace")
    return (
        encoded if len(encoded) <= most_bytes else encoded[: utf8_floor(encoded, most_bytes - 3)] + b"..."
    ).decode()
