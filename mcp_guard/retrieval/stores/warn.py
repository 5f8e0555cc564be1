"""A store that fails does so on every call, and one line in the log is enough."""

import logging

log = logging.getLogger("mcp_guard")


class Warnings:
    def __init__(self) -> None:
        self._given: set[str] = set()

    def too_large(self, max_bytes: int) -> None:
        self.not_kept(f"it is larger than store_max_bytes ({max_bytes})")

    def not_kept(self, cause: str) -> None:
        if cause not in self._given:
            self._given.add(cause)
            log.warning("a clipped result cannot be retrieved, as %s; this warning is given once", cause)
