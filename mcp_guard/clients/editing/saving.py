"""Replace a file's text in one step, so that no reader ever sees half of it."""

import errno
import os
import shutil
import tempfile
from pathlib import Path


def save(path: Path, old: str, new: str) -> None:
    """Raises OSError, with the file as it was."""
    target = Path(os.path.realpath(path))
    if not target.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file")
    if not os.access(target, os.W_OK) or not target.stat().st_mode & 0o222:  # root has access to any file
        raise OSError(errno.EACCES, "it is read-only")
    descriptor, name = tempfile.mkstemp(prefix=".mcp-guard-", dir=target.parent)
    temporary = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(new.encode())
            file.flush()
            os.fsync(descriptor)
        theirs, ours = target.stat(), temporary.stat()
        if (theirs.st_uid, theirs.st_gid) != (ours.st_uid, ours.st_gid):
            shutil.chown(temporary, theirs.st_uid, theirs.st_gid)
        shutil.copymode(target, temporary)
        if target.read_bytes() != old.encode():
            raise OSError(errno.EBUSY, "another program has just changed it: quit the client, and try again")
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
