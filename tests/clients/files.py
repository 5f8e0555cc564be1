"""Configs as each client and its users write them. @PROGRAM@ and @SCRIPT@ stand for a real server."""

import json
import re
import sys
import tomllib
from pathlib import Path

from tests.support.wire_client import RAW_SERVER

APPLICATIONS = {"darwin": "Library/Application Support", "win32": "AppData/Roaming"}.get(
    sys.platform, ".config"
)

CLAUDE_CODE = """\
{
  "numStartups": 41,
  "mcpServers": {
    "logs": {
      "type": "stdio",
      "command": @PROGRAM@,
      "args": [
        @SCRIPT@,
        "--log",
        "${NOTES:-/nowhere}/seen.log"
      ],
      "env": {
        "API_KEY": "${SECRET}"
      }
    },
    "linear": {
      "type": "http",
      "url": "https://example.com/mcp"
    }
  },
  "projects": {
    "/home/zo\\u00eb/site": {
      "allowedTools": [],
      "mcpServers": {
        "db": {"type": "stdio", "command": "uvx", "args": ["mcp-server-sqlite"], "env": {}}
      },
      "lastCost": 0.10000000000000001
    }
  }
}"""

CLAUDE_DESKTOP = """\
{
    "globalShortcut": "Alt+Space",
    "mcpServers": {
        "logs": {
            "command": @PROGRAM@,
            "args": [@SCRIPT@],
            "env": {"API_KEY": "hunter2"}
        },
        "My Files": {
            "command": "C:\\\\Program Files\\\\nodejs\\\\npx.cmd",
            "args": ["-y", "@modelcontextprotocol/server-filesystem", "C:\\\\Users\\\\Zoë\\\\Mes documents"]
        }
    }
}
"""

CLINE = """\
{
  "mcpServers": {
    "logs": {
      "transport": {
        "type": "stdio",
        "command": @PROGRAM@,
        "args": [@SCRIPT@],
        "env": {"API_KEY": "${env:SECRET}"}
      },
      "autoApprove": ["text"]
    },
    "old": {"disabled": true, "timeout": 60, "command": "node", "args": [], "transportType": "stdio"}
  }
}
"""

CODEX = """\
model = "o3"   # [mcp_servers.not_a_table]
instructions = '''
[mcp_servers.logs]
command = "in a string"
'''

[mcp_servers.logs]
args = [
    @SCRIPT@,  # the server
]
command = @PROGRAM@ # keep this
startup_timeout_sec = 20.0

[projects."/home/zoë/site"]
trust_level = "trusted"

[mcp_servers.logs.env]
API_KEY = "hunter2"

[mcp_servers."time.zone"]
command = 'C:\\Tools\\uvx.exe'
args = ['mcp-server-time']
"""

CURSOR = """\
{
\t"mcpServers": {
\t\t"logs": {
\t\t\t"command": @PROGRAM@,
\t\t\t"args": [ @SCRIPT@, "--log", "${env:NOTES}/seen.log" ],
\t\t\t"env": { "API_KEY": "${env:SECRET}" }
\t\t}
\t}
}
"""

GEMINI = """\
{
  // "mcpServers": {"commented": {"command": "out"}},
  "mcp": {"allowed": ["logs"]},
  "mcpServers": {
    "logs": {
      "command": @PROGRAM@, /* ours */
      "args": [@SCRIPT@, "--log", "$NOTES/seen.log"],
      "env": {"API_KEY": "$SECRET"},
      "trust": false
    }
  }
}
"""

OPENCODE = """\
{
  "$schema": "https://opencode.ai/config.json",
  "mcp": {
    "logs": {
      "type": "local",
      "command": [@PROGRAM@, @SCRIPT@, "--log", "{env:NOTES}/seen.log"], // one list
      "environment": {"API_KEY": "{env:SECRET}"},
    },
    "from-the-company": {"enabled": false},
  },
}
"""

VSCODE = """\
{
\t"inputs": [{"id": "key", "type": "promptString", "password": true}],
\t"servers": {
\t\t// Prints a lot.
\t\t"logs": {
\t\t\t"type": "stdio",
\t\t\t"command": @PROGRAM@,
\t\t\t"args": [
\t\t\t\t// first the script
\t\t\t\t@SCRIPT@,
\t\t\t\t"--log", "${env:NOTES}/seen.log",
\t\t\t],
\t\t\t"env": {"API_KEY": "${input:key}"},
\t\t},
\t},
}
"""

ZED = """\
// Zed settings
{
  "theme": "One Dark",
  "context_servers": {
    "logs": {
      "command": @PROGRAM@,
      "args": [@SCRIPT@],
      "env": {"API_KEY": "hunter2"},
    },
    "older": {"command": {"path": "uvx", "args": ["mcp-server-git"], "env": null}, "settings": {}},
    "an-extension": {"enabled": true, "settings": {"url": "postgres://localhost"}},
  },
}
"""

# Where each lies below the home folder, and its text.
REALISTIC = {
    "claude-code": (".claude.json", CLAUDE_CODE),
    "claude-desktop": (f"{APPLICATIONS}/Claude/claude_desktop_config.json", CLAUDE_DESKTOP),
    "cline": (".cline/data/settings/cline_mcp_settings.json", CLINE),
    "codex": (".codex/config.toml", CODEX),
    "cursor": (".cursor/mcp.json", CURSOR),
    "gemini": (".gemini/settings.json", GEMINI),
    "opencode": (".config/opencode/opencode.jsonc", OPENCODE),
    "vscode": (f"{APPLICATIONS}/Code/User/mcp.json", VSCODE),
    "zed": ("my project/.zed/settings.json", ZED),
}
SECTIONS = {"codex": "mcp_servers", "opencode": "mcp", "vscode": "servers", "zed": "context_servers"}


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def install(home, client, saved_as=lambda text: text):
    place, text = REALISTIC[client]
    program, script = (json.dumps(word) for word in RAW_SERVER)
    return write(home / place, saved_as(text.replace("@PROGRAM@", program).replace("@SCRIPT@", script)))


def with_servers(servers, name="any.json", section="mcpServers"):
    return write(name, json.dumps({section: servers}, indent=2))


def servers_in(path):
    """Read without the product's own parser."""
    text = path.read_text("utf-8-sig")
    if path.suffix == ".toml":
        return tomllib.loads(text)["mcp_servers"]
    for dropped in (r"//.*|/\*.*?\*/", r",(?=\s*[\]}])"):
        text = re.sub(rf'("(?:[^"\\]|\\.)*")|{dropped}', r"\1", text)
    root = json.loads(text)
    return next(root[key] for key in ("mcpServers", *SECTIONS.values()) if key in root)


def argv_of(entry):
    entry = entry.get("transport", entry)
    return entry["command"] if isinstance(entry["command"], list) else [entry["command"], *entry["args"]]
