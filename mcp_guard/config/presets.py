"""The cap at which a result reaches each client's model whole."""

CLIENT_CAPS = {
    "claude-code": 40_000,
    "claude-desktop": 131_072,
    "cline": 7_500,
    "codex": 36_000,
    "cursor": 36_000,
    "gemini": 36_000,
    "opencode": 48_000,
    "vscode": 7_500,
    "zed": 131_072,
}

PRESET_PREVIEW_BYTES = 8192
"""With a preset and retrieval, a clipped result shows this much at most, from both ends."""


def client_key(name: str) -> str:
    """`Claude Code` and `claude_code` both mean `claude-code`."""
    return name.strip().lower().replace(" ", "-").replace("_", "-")
