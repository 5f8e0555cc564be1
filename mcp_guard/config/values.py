"""Values as people type them. Each reader raises ValueError with the end of a sentence about a setting."""

import os
import re

from mcp_guard.clients.limits import PRESETS, client_key

_UNITS = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
_SIZE = r"([0-9][0-9_]{0,19})(?:\.([0-9]{1,9}))?\s*([kmg]i?b|b)?"


def size(value: object) -> int | None:
    if value is None or type(value) is int:
        return value
    if isinstance(value, str | float) and (found := re.fullmatch(_SIZE, str(value).strip().lower())):
        whole, fraction, unit = found[1].replace("_", ""), found[2] or "", _UNITS[found[3] or "b"]
        # Without a unit, 40.000 may well mean forty thousand.
        if unit > 1 or fraction in ("", "0"):
            scale: int = 10 ** len(fraction)
            return int(whole + fraction) * unit // scale
    raise ValueError("should be a size, such as 40000, 128KB or 1MiB")


def number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def words(value: object) -> tuple[str, ...]:
    """A list, or one string with commas."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("should be a list of strings")
    return tuple(",".join(map(str, items)).replace(",", " ").split())


def client(name: str) -> str:
    name = client_key(name)
    if name not in PRESETS:
        raise ValueError(f"should be one of {', '.join(PRESETS)}")
    return name


def path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("should be the path of a file")
    return os.path.expanduser(text)


def store(text: str) -> str:
    if text.strip().lower() == "temporary":
        return "temporary"
    scheme, separator, rest = text.strip().partition("://")
    if not separator or scheme.lower() not in ("redis", "rediss"):
        raise ValueError("should be temporary, or a redis:// or rediss:// URL")
    return f"{scheme.lower()}://{rest}"


def token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise ValueError("should be one word of printable ASCII: the token alone, without `Bearer`")
    return text.strip()
