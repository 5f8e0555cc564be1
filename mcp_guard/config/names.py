"""The default `name`, and the retrieval tool's name that is made from it."""

import re
import zlib
from collections.abc import Iterable

_LONGEST_SUFFIX = 16
"""Clients allow about 60 characters, and put the server's key in front."""


def fingerprint(words: Iterable[str]) -> str:
    """Eight hex digits that are the same in every process."""
    checksum = zlib.crc32("\0".join(words).encode(errors="surrogatepass"))
    return f"{checksum:08x}"


def default_name(words: Iterable[str]) -> str:
    return fingerprint(words)[:4]


def retrieval_tool_name(name: str) -> str:
    suffix = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if suffix != name or len(suffix) > _LONGEST_SUFFIX:
        suffix = f"{suffix[: _LONGEST_SUFFIX - 7]}-{fingerprint([name])[:6]}"
    return f"read_clipped_{suffix}"
