"""Places inside a JSON value, written as jq writes them."""

import re

from mcp_guard.wire import codec

Path = tuple[str | int, ...]

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def key_name(key: str) -> str:
    return key if _IDENTIFIER.fullmatch(key) else codec.dumps(key).decode()


def jq_path(path: Path) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{key_name(step)}" for step in path)
    return steps if steps.startswith(".") else f".{steps}"


def abridge(text: str, most: int) -> str:
    """Someone else's text, at a length that fits in a sentence of ours."""
    return text if len(text) <= most else f"{text[: most - 3]}..."
