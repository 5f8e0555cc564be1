"""Give freed memory back to the system. glibc keeps some 30 to 60 MB of it for each thread that was busy."""

import ctypes
import sys

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def share_one_heap() -> None:
    """Only the first heap can be trimmed to its end, and under the GIL threads gain nothing from more."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def trim() -> None:
    if malloc_trim := getattr(_libc, "malloc_trim", None):
        malloc_trim(0)
