"""Where originals wait to be read. A store holds records (`layout.py`) by key, for a time.

Beside the records it holds notes: short lines that every guard on the same store can read.
"""

import base64
import os
import re
from contextlib import closing
from typing import Protocol

from mcp_guard.clipping.views import Original
from mcp_guard.errors import ConfigError


class Store(Protocol):
    """Every method blocks, and is safe to call from any thread."""

    @property
    def remote(self) -> bool:
        """Whether a call may wait on the network."""

    def put(self, key: str, original: Original, scope: str = "") -> bool:
        """Keep an original, in place of any under that key, and say if that worked. Never raises.

        `scope` names the session whose share of the store it uses. With none, that is this process.
        """

    def fetch(self, key: str, start: int, end: int) -> bytes:
        """Some bytes of a record, or none if it is gone. Raises OSError if the store cannot be read."""

    def forget(self, scope: str) -> None:
        """Drop the records of a session that has ended. Never waits on the network."""

    def add_note(self, note: bytes) -> None:
        """Share one line with the other guards, if the store can. The oldest notes make room."""

    def notes_if_changed(self, version: object) -> tuple[object, list[bytes]]:
        """The version of the notes, and all of them unless it is the version given. Never raises."""

    def sweep(self) -> None:
        """Free what has expired, where that does not happen by itself. Never raises."""

    def close(self) -> None: ...


def new_id() -> str:
    """16 letters and digits, which hold 95 random bits."""
    return base64.b64encode(os.urandom(12), altchars=b"xy").decode()


def is_id(text: str) -> bool:
    # A key is a scope and then an id: an id of any other length could reach into another scope.
    return re.fullmatch(r"[\w-]{16}", text, re.ASCII) is not None


def open_store(store: str | None, max_bytes: int, ttl_seconds: float) -> "closing[Store]":
    """Open the cache folder (None), "temporary" or a Redis URL. Nothing is touched until it is used."""
    if not store:
        from mcp_guard.retrieval.stores.folder_store import FolderStore

        return closing(FolderStore(max_bytes, ttl_seconds))
    if store == "temporary":
        from mcp_guard.retrieval.stores.temporary_store import TemporaryStore

        return closing(TemporaryStore(max_bytes, ttl_seconds))
    try:
        from mcp_guard.retrieval.stores.redis_store import RedisStore
    except ModuleNotFoundError as error:
        raise ConfigError("a Redis store needs the redis package: install mcp-guard[redis]") from error
    return closing(RedisStore(store, max_bytes, ttl_seconds))
