"""The config files that exist on this machine."""

import os
import sys
from pathlib import Path

from mcp_guard.clients.table import Client


def patterns(client: Client) -> list[tuple[Path, str]]:
    """Each is a folder and a glob below it. The current project comes first."""
    folders = _folders()
    parts = (pattern.partition("/") for pattern in client.user_files)
    return [
        *((Path.cwd(), name) for name in client.project_files),
        *((folders[folder], glob) for folder, _, glob in parts if folder in folders),
    ]


def find_files(client: Client) -> list[Path]:
    found: dict[str, Path] = {}
    for folder, glob in patterns(client):
        for path in sorted(folder.glob(glob)):
            if path.is_file():
                found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def is_in_project(path: Path, client: Client) -> bool:
    """Such a file is often shared with a team."""
    path = path.absolute()
    return any(path.match(name) and path != Path.home() / name for name in client.project_files)


def _folders() -> dict[str, Path]:
    def chosen(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable) or default)

    # Not platformdirs: these follow each client's habits, which are not always the system's.
    home = Path.home()
    xdg = chosen("XDG_CONFIG_HOME", home / ".config")
    folders = {
        "home": home,
        "applications": xdg,
        "zed": xdg / "zed",
        "XDG_CONFIG_HOME": xdg,
        "CLAUDE_CONFIG_DIR": chosen("CLAUDE_CONFIG_DIR", home),
        "CLINE_DATA_DIR": chosen("CLINE_DATA_DIR", chosen("CLINE_DIR", home / ".cline") / "data"),
        "CODEX_HOME": chosen("CODEX_HOME", home / ".codex"),
        "GEMINI_CLI_HOME": chosen("GEMINI_CLI_HOME", home),
    }
    if sys.platform == "darwin":
        folders |= {"applications": home / "Library/Application Support", "zed": home / ".config/zed"}
    elif sys.platform == "win32":
        roaming = chosen("APPDATA", home / "AppData/Roaming")
        local = chosen("LOCALAPPDATA", home / "AppData/Local")
        folders |= {"applications": roaming, "zed": roaming / "Zed", "LOCALAPPDATA": local}
    return folders
