"""Files that several processes share: a private folder, a lock, promised space, and a safe rewrite."""

import errno
import os
import stat
import sys
from contextlib import suppress
from functools import partial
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


def replace_file(path: str | os.PathLike[str], old: bytes, new: bytes) -> None:
    """Replace what a file holds in one step, so that no reader sees half of it. Raises OSError.

    Its mode, its owner and a link to it stay. It must still hold `old`.
    """
    target = os.path.realpath(path)
    theirs = os.stat(target)
    if not stat.S_ISREG(theirs.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if not os.access(target, os.W_OK) or not theirs.st_mode & 0o222:  # root has access to any file
        raise OSError(errno.EACCES, "it is read-only")
    temporary = os.path.join(os.path.dirname(target), f".mcp-guard-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(new)
            file.flush()
            os.fsync(file.fileno())
        ours = os.stat(temporary)
        if sys.platform != "win32" and (theirs.st_uid, theirs.st_gid) != (ours.st_uid, ours.st_gid):
            os.chown(temporary, theirs.st_uid, theirs.st_gid)
        os.chmod(temporary, stat.S_IMODE(theirs.st_mode))
        with open(target, "rb") as current:
            if current.read() != old:
                raise OSError(
                    errno.EBUSY, "another program has just changed it: quit the client, and try again"
                )
        os.replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
