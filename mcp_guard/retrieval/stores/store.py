"""Where originals wait to be read. A store holds records (`layout.py`) by key, for a time."""

import base64
import os
import re
from contextlib import AbstractContextManager, closing
from typing import Protocol

from mcp_guard.clipping.views import Original
from mcp_guard.config.settings import Settings
from mcp_guard.errors import ConfigError
from mcp_guard.retrieval.stores.file_store import FileStore


class Store(Protocol):
    """Every method blocks, and is safe to call from any thread."""

    @property
    def remote(self) -> bool:
        """Whether `put` may wait on the network."""

    def put(self, key: str, original: Original) -> bool:
        """Keep an original, in place of any under that key, and say if that worked. Never raises."""

    def fetch(self, key: str, start: int, end: int) -> bytes:
        """Some bytes of a record, or none if it is gone. Raises OSError if the store cannot be read."""

    def forget(self, scope: str) -> None:
        """Nobody will ask again for the keys that start with this. Never waits on the network."""

    def close(self) -> None: ...


def new_id() -> str:
    """16 letters and digits, which hold 95 random bits."""
    return base64.b64encode(os.urandom(12), altchars=b"xy").decode()


def is_id(text: str) -> bool:
    # A key is a scope and then an id: an id of any other length could reach into another scope.
    return re.fullmatch(r"[\w-]{16}", text, re.ASCII) is not None


def open_store(settings: Settings) -> AbstractContextManager[Store]:
    """Touches neither the disk nor the network until the store is used."""
    if not settings.store or settings.store == "temporary":
        return closing(FileStore(settings.store_max_bytes, settings.store_ttl_seconds))
    try:
        from mcp_guard.retrieval.stores.redis_store import RedisStore
    except ModuleNotFoundError as error:
        raise ConfigError("a Redis store needs the redis package: install mcp-guard[redis]") from error
    return closing(RedisStore(settings.store, settings.store_max_bytes, settings.store_ttl_seconds))
