import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

from cdm._util.atomic import atomic_write

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def write(path, content=b"new", then=None):
    with atomic_write(path) as file:
        file.write(content)
        if then is not None:
            raise then


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "target"
    path.write_bytes(b"old")
    return path


def test_the_target_changes_only_at_the_end(target):
    with atomic_write(target) as file:
        file.write(b"new")
        file.flush()
        assert target.read_bytes() == b"old"
    assert target.read_bytes() == b"new"
    assert os.listdir(target.parent) == ["target"]


def test_an_interruption_leaves_the_earlier_file(target):
    with pytest.raises(KeyboardInterrupt):
        write(target, then=KeyboardInterrupt)
    assert (os.listdir(target.parent), target.read_bytes()) == (["target"], b"old")


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_full_disk_leaves_the_earlier_file(target, monkeypatch, step):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="No space"):
        write(target)
    assert (os.listdir(target.parent), target.read_bytes()) == (["target"], b"old")


@posix
def test_permissions_come_from_the_target_or_the_umask(target):
    target.chmod(0o664)
    fresh = target.with_name("fresh")
    earlier = os.umask(0o027)
    try:
        write(target)
        write(fresh)
    finally:
        os.umask(earlier)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (target, fresh)] == [0o664, 0o640]


def test_a_read_only_target_is_refused(target, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *arguments: False)  # root may write anything
    with pytest.raises(PermissionError, match="target"):
        write(target)
    assert target.read_bytes() == b"old"


@posix
def test_a_link_is_followed(target):
    link = target.with_name("link")
    link.symlink_to("target")
    write(link)
    assert link.is_symlink()
    assert target.read_bytes() == b"new"


@posix
def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / "pipe")
        assert reader.read() == b"new"


def test_a_missing_folder_is_reported_with_the_target(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+model"):
        write(tmp_path / "absent" / "model")


@pytest.mark.skipif(os.name != "posix", reason="no SIGTERM")
@pytest.mark.parametrize("set_up", ["", "vars(os).pop('O_TMPFILE', 0)"])
def test_sigterm_leaves_no_partial_file(target, set_up):
    code = f"""
import os, signal
from cdm._util.atomic import atomic_write
{set_up}
with atomic_write({str(target)!r}) as file:
    file.write(b"new")
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.call([sys.executable, "-c", code]) == -signal.SIGTERM
    assert (os.listdir(target.parent), target.read_bytes()) == (["target"], b"old")


def test_windows_refusing_a_mapped_file_is_explained(target, monkeypatch):
    def refuse(*arguments):
        error = PermissionError(errno.EACCES, "Access is denied")
        error.winerror = 5
        raise error

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match=r"mmap=True.*another name"):
        write(target)
    assert (os.listdir(target.parent), target.read_bytes()) == (["target"], b"old")
