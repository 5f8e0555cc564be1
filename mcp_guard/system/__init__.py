"""Everything that differs between operating systems. No other package makes a POSIX-only call.

This is imported before a server is started, so each module imports as little as it can.
"""

import errno
import os
import sys


def reserve_space(fd: int, start: int, size: int) -> bool:
    """Make sure that a write will find room, or raise OSError. False where that cannot be done."""
    if sys.platform == "linux":
        try:
            os.posix_fallocate(fd, start, size)
        except OSError as error:
            if error.errno in (errno.EOPNOTSUPP, errno.EINVAL):
                return False
            raise
        return True
    return False


def write_at(fd: int, data: memoryview, offset: int) -> int:
    """Safe beside other threads' use of the file wherever `reserve_space` works."""
    if sys.platform == "win32":
        os.lseek(fd, offset, os.SEEK_SET)
        return os.write(fd, data)
    return os.pwrite(fd, data, offset)
