"""A client's own variables, in the guard's spelling: `${VAR}` and `${VAR:-default}`."""

import os
import re
from pathlib import Path

from mcp_guard.clients.entry import CannotRewrite
from mcp_guard.clients.table import Variables

_BRACED = r"\$\{(?P<braced>[^{}]*)\}"
# A bare `${` comes last in each: the client takes it as it is, so the guard must too.
_REFERENCES = {
    "none": re.compile(r"\$\{"),
    "braces": re.compile(rf"{_BRACED}|\$\{{"),
    "shell": re.compile(rf"{_BRACED}|\$(?P<bare>[A-Za-z_]\w*)|\$\{{", re.ASCII),
    "opencode": re.compile(r"\{(?P<braced>(?:env|file):[^{}]*)\}|\$\{(?!env:|file:)"),
}
_ENVIRONMENT = re.compile(r"(?:env:\s*)?([A-Za-z_]\w*(?::-.*)?)\s*", re.ASCII | re.DOTALL)
_EDITOR_ONLY = re.compile(r"(?:workspace|file|relativeFile)(?:[A-Z][a-z]\w*)?|cwd|execPath|selectedText")


def translate(text: str, variables: Variables, config: Path) -> str:
    """`config` is the file that the text came from, which tells where the workspace is."""

    def replace(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return "$${"
        name = match[match.lastgroup]
        if (known := _editor_values(config).get(name)) is not None:
            return known.replace("${", "$${")
        if (reference := _ENVIRONMENT.fullmatch(name)) and not _EDITOR_ONLY.fullmatch(name):
            return f"${{{reference[1]}}}"
        raise CannotRewrite(
            f"only the client can expand {match[0]}; use an environment variable in its place"
        )

    return _REFERENCES[variables].sub(replace, text)


def _editor_values(config: Path) -> dict[str, str]:
    values = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    folder = config.absolute().parent
    if folder.name in (".vscode", ".cursor") and folder.parent != Path.home():
        values |= {"workspaceFolder": str(folder.parent), "workspaceFolderBasename": folder.parent.name}
    return values
