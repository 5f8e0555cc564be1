"""The default `name`, and the retrieval tool's name that is made from it."""

import re
import zlib
from collections.abc import Iterable

RETRIEVAL_PREFIX = "read_clipped_"

_LONGEST_SUFFIX = 16
"""Clients allow about 60 characters, and put the server's key in front."""


def fingerprint(words: Iterable[str]) -> str:
    """Eight hex digits that are the same in every process."""
    checksum = zlib.crc32("\0".join(words).encode(errors="surrogatepass"))
    return f"{checksum:08x}"


def default_name(words: Iterable[str]) -> str:
    return fingerprint(words)[:4]


def retrieval_tool_name(name: str) -> str:
    if len(name) <= _LONGEST_SUFFIX and re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return RETRIEVAL_PREFIX + name
    readable = "-".join(re.findall(r"[A-Za-z0-9]+", name))[: _LONGEST_SUFFIX - 7]
    suffix = f"{readable.rstrip('-')}-{fingerprint([name])[:6]}".lstrip("-")
    return RETRIEVAL_PREFIX + suffix
