"""JSON with comments, and TOML, edited in place: every byte that need not change stays.

The standard library validates a document and gives its value. What it does not give is where
each key and value stands, so `layout` finds that, and `editor` turns a new value into splices.
"""

import os

from mcp_guard.errors import ConfigError

_MAX_FILE_BYTES = 64 << 20


def read_text(path: str | os.PathLike[str]) -> str:
    """With its line ends and its byte order mark as they are."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over the limit of {_MAX_FILE_BYTES >> 20} MiB for a config")
        return data.decode()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: the file is not UTF-8; save it as UTF-8") from None
