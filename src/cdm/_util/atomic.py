"""Writing a file so that a failure leaves the earlier one intact."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` if the block ends without an exception.

    As with `open`, a symbolic link is followed, an existing file keeps its permissions, a
    read-only one is refused, and a new one gets the umask's. A device or a pipe cannot be
    replaced, so it is written in place.
    """
    path = os.fspath(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        with open(path, "wb") as stream:
            yield stream
        return
    if mode is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    target = os.path.realpath(path)
    # Beside the target, since a rename is atomic only within one file system.
    temporary = os.path.join(os.path.dirname(target), f".cdm-{os.urandom(8).hex()}.tmp")
    # Never more open than the target, even for a moment.
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        with _create(temporary, permissions, reported_as=path) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            # Restores what the umask took away; some file systems have no permissions to set.
            with suppress(OSError):
                os.chmod(temporary, permissions)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _create(path: str, permissions: int, *, reported_as: str) -> BinaryIO:
    try:
        return open(path, "xb", opener=lambda name, flags: os.open(name, flags, permissions))
    except OSError as error:
        raise OSError(error.errno, error.strerror, reported_as) from None
