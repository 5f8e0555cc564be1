"""The results that the server gives, and what a test reads in those that reach the model."""

import json
import re
from contextlib import suppress

LOG = "".join(
    f"2026-03-01T10:{n // 600 % 60:02}:{n // 10 % 60:02}Z "
    + (f"ERROR disk {n} is full\n" if n % 9000 == 4500 else f"INFO compiled src/module_{n:05}.c cleanly\n")
    for n in range(48_500)
)
ROWS = [{"id": n, "name": f"customer {n}", "active": n % 3 == 0} for n in range(60_000)]
LIST = json.dumps(ROWS, separators=(",", ":"))
ESCAPES = "".join(f'{n}\t"C:\\\\a\\"b" \x1b[1m""\\\\\x01 é 日本 😀\r\n' for n in range(20_000))

# What Codex writes before a result, and Gemini before an error.
_LEAD_IN = re.compile(r"\A(?:Wall time.*\nOutput:\n|MCP tool .*? with response: )")


def text(value, **fields):
    return {"content": [{"type": "text", "text": value}], **fields}


def of_size(size, source=LOG):
    return source.encode()[:size].decode(errors="ignore")


def strings(seen):
    """The text that the model reads: where it is given JSON, the keys and strings in that."""

    def leaves(value):
        if isinstance(value, dict):
            value = [*value, *value.values()]
        if isinstance(value, list):
            return "\n".join(map(leaves, value))
        return str(value)

    with suppress(ValueError):
        return leaves(json.loads(_LEAD_IN.sub("", seen)))
    return seen


def is_uncut(agent, result, seen):
    """Whether the model got all of the view that its client shows."""
    if agent.prefers_structure and "structuredContent" in result:
        return json.dumps(result["structuredContent"], separators=(",", ":"), ensure_ascii=False) in seen
    readable = strings(seen)
    texts = [block["text"].strip() for block in result["content"]]
    return all(part in seen or part in readable for part in texts)


def next_call(seen):
    """The tool and the arguments that the notice names."""
    for view in (strings(seen), seen):
        if match := re.search(r'(\S+) (\{"id":")', view):
            return match[1], json.JSONDecoder().raw_decode(view, match.start(2))[0]
    raise AssertionError(f"the model got no notice with a call: {seen[:1000]}")
