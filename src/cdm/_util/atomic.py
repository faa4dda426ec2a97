"""Writing a file so that a failure leaves the earlier one intact."""

import errno
import os
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_DESCRIPTORS = "/proc/self/fd"
# Access denied; a sharing violation; a mapped file.
_WINDOWS_IN_USE = 5, 32, 1224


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
        with _appearing(temporary, permissions, reported_as=path) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            # Restores what the umask took away; some file systems have no permissions to set.
            with suppress(OSError):
                os.chmod(temporary, permissions)
        _replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


@contextmanager
def _appearing(path: str, permissions: int, *, reported_as: str) -> Iterator[BinaryIO]:
    """A new file that is not left behind, half written, if the process is told to end."""
    if (descriptor := _unnamed(os.path.dirname(path), permissions)) is None:
        with _removed_on_sigterm(path), _create(path, permissions, reported_as=reported_as) as file:
            yield file
        return
    with open(descriptor, "wb") as file:
        yield file
        # Given any folder's descriptor, Python follows the link, which here leads to the file.
        os.link(f"{_DESCRIPTORS}/{descriptor}", path, src_dir_fd=descriptor)


def _unnamed(folder: str, permissions: int) -> int | None:
    """On most of Linux's file systems, a file can be written before it has a name."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, permissions)
    return None


@contextmanager
def _removed_on_sigterm(path: str) -> Iterator[None]:
    def end(number: int, frame: object) -> None:
        with suppress(OSError):
            os.unlink(path)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _replace(temporary: str, target: str) -> None:
    try:
        os.replace(temporary, target)
    except OSError as error:
        if getattr(error, "winerror", None) not in _WINDOWS_IN_USE:
            raise
        raise PermissionError(
            f"{target} is in use, perhaps by something loaded with mmap=True, and Windows cannot "
            "replace such a file. It is unchanged. Save under another name."
        ) from None


def _create(path: str, permissions: int, *, reported_as: str) -> BinaryIO:
    try:
        return open(path, "xb", opener=lambda name, flags: os.open(name, flags, permissions))
    except OSError as error:
        raise OSError(error.errno, error.strerror, reported_as) from None
