"""Files that several processes share: a private folder, a lock, and space that is promised."""

import errno
import os
import sys
from contextlib import suppress
from io import FileIO


def make_private_folder(path: str) -> None:
    """Make the folder, or make sure that it is this user's alone. On Windows its parent sees to that."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        os.makedirs(path, 0o700, exist_ok=True)
        status = os.stat(path)
    if sys.platform != "win32":
        if status.st_uid != os.geteuid():
            raise OSError(errno.EPERM, "it belongs to another user")
        if status.st_mode & 0o077:
            os.chmod(path, 0o700)


def try_lock(file: FileIO, *, hold: bool) -> bool:
    """Take or release the lock on a file that is at its start. False if another has it."""
    is_held = OSError if sys.platform == "win32" else BlockingIOError  # Wine names no cause
    with suppress(is_held, PermissionError):
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if hold else msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if hold else fcntl.LOCK_UN)
        return True
    return False


def reserve_space(file: FileIO, size: int) -> bool:
    """Make sure that `size` bytes will find room, or raise OSError. False where that cannot be done."""
    if sys.platform == "linux":
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno in (errno.EOPNOTSUPP, errno.EINVAL):
                return False
            raise
        return True
    return False
