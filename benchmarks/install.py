"""The rivals, each from PyPI into an environment of its own."""

import subprocess
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

RIVALS = {"fastmcp": "4.2", "jmunch-mcp": "0.2", "mcp-proxy": "0.13"}
"""The proxies, which are timed."""

_VERSIONS = {**RIVALS, "headroom-ai": "0.42"}
_FOLDER = Path(__file__).parents[1] / ".tools" / "rivals"


@cache
def install(name: str) -> str:
    """Install it if it is not there, and return its version."""
    if not _version(name).startswith(f"{_VERSIONS[name]}."):
        print(f"Installing {name} {_VERSIONS[name]}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", _FOLDER / name], check=True)
        requirement = f"{name}=={_VERSIONS[name]}.*"
        subprocess.run([program(name, "pip"), "install", "--quiet", requirement], check=True)
    return _version(name)


def program(rival: str, name: str) -> Path:
    return _FOLDER / rival / "bin" / name


def _version(name: str) -> str:
    folders = [str(path) for path in (_FOLDER / name).glob("lib/*/site-packages")]
    return next((found.version for found in distributions(name=name, path=folders)), "")
