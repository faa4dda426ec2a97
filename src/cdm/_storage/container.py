"""The bytes of a file: a preamble, a JSON header, and aligned little-endian arrays."""

import json
import math
import mmap
import os
import re
import struct
import zlib
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from cdm._util.atomic import atomic_write
from cdm._util.types import Array

Path: TypeAlias = str | os.PathLike[str]

VERSION = 3
# The high bit and both line endings show up a transfer in text mode.
_MAGIC = b"\x89CDM\r\n\x1a\n"
# Magic, version, the header's checksum and length, the file's length. Then a checksum of these.
_PREAMBLE = struct.Struct("<8sIIQQ")
_HEADER_START = _PREAMBLE.size + 4
_ALIGNMENT = 64
_DTYPE = re.compile(r"\|b1|\|[iu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[Mm]8(\[\w{1,8}\])?")
_OTHER_KINDS = {
    b"PK": " but a zip archive, such as an .npz: see numpy.load and cdm.kaldi.read_pyannote",
    b"\x93NUMPY": " but an .npy array: see numpy.load",
    b"\x80": " but a pickle, which is never loaded",
    b"\x1f\x8b": " but compressed with gzip: decompress it first",
    b"": "; for Kaldi's files, see cdm.kaldi",
}


def can_hold(dtype: np.dtype[Any]) -> bool:
    return dtype.kind != "T" and _DTYPE.fullmatch(dtype.newbyteorder("<").str) is not None


def altered(path: Path, cause: str) -> ValueError:
    return ValueError(
        f"{os.fspath(path)} has been altered or damaged: {cause}. Restore it or save it again."
    )


def write(path: Path, root: Any, arrays: list[Array]) -> None:
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    table = [[array.dtype.str, array.shape, zlib.crc32(_bytes_of(array))] for array in arrays]
    header = json.dumps({"root": root, "arrays": table}, separators=(",", ":")).encode()
    position = length = _HEADER_START + len(header)
    for array in arrays:
        length += _padding(length) + array.nbytes
    preamble = _PREAMBLE.pack(_MAGIC, VERSION, zlib.crc32(header), len(header), length)
    with atomic_write(path) as file:
        file.write(preamble + zlib.crc32(preamble).to_bytes(4, "little") + header)
        for array in arrays:
            file.write(bytes(_padding(position)))
            file.write(_bytes_of(array))
            position += _padding(position) + array.nbytes


def read(path: Path, mapped: bool, verify: bool) -> tuple[int, Any, list[Array]]:
    """The format version, the root of the header, and the arrays."""
    with open(os.fspath(path), "rb") as file:
        version, header, length = _read_header(file, path)
        try:
            contents = json.loads(header)
            root, table = contents["root"], [_described(*row) for row in contents["arrays"]]
        except (ValueError, TypeError, LookupError, RecursionError):
            raise altered(path, "its header makes no sense") from None

        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mapped else None
        position, arrays = _HEADER_START + len(header), []
        for dtype, shape, checksum in table:
            start = position + _padding(position)
            file.seek(position)
            position = start + math.prod(shape) * dtype.itemsize
            if position > length or any(size > length for size in shape):
                raise altered(path, "its header describes more than the file holds")
            if any(file.read(start - file.tell())):
                raise altered(path, "the padding between its arrays is not blank")
            try:
                array = np.ndarray(shape, dtype, memory, start if mapped else 0)
            except ValueError:
                raise altered(path, "its header makes no sense") from None
            if not mapped and file.readinto(_bytes_of(array)) != array.nbytes:
                raise altered(path, "it shrank while it was read")
            if (verify or _may_count(dtype)) and zlib.crc32(_bytes_of(array)) != checksum:
                raise altered(path, "an array fails its checksum")
            arrays.append(array)
    return version, root, arrays


def _read_header(file: BinaryIO, path: Path) -> tuple[int, bytes, int]:
    name, size = os.fspath(path), os.fstat(file.fileno()).st_size
    start = file.read(_HEADER_START)
    if not _MAGIC.startswith(start[: len(_MAGIC)]):
        kind = next((own for mark, own in _OTHER_KINDS.items() if start.startswith(mark)), "")
        raise ValueError(f"{name} is not a cdm file{kind}. cdm.load reads what cdm.save wrote.")
    if len(start) < _HEADER_START:
        raise ValueError(f"{name} is truncated: it has only {size} bytes. Copy or save it again.")
    _, version, checksum, header_length, length = _PREAMBLE.unpack(start[:-4])
    if zlib.crc32(start[:-4]) != int.from_bytes(start[-4:], "little"):
        raise altered(path, "its preamble fails its checksum")
    if version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, newer than the {VERSION} that this release "
            "reads. Upgrade canonical-distance."
        )
    if size < length:
        raise ValueError(
            f"{name} is truncated: it has {size:,} of {length:,} bytes. Copy or save it again."
        )
    if size > length or header_length > length:
        raise altered(path, "it is not of the length that it states")
    header = file.read(header_length)
    if zlib.crc32(header) != checksum:
        raise altered(path, "its header fails its checksum")
    return version, header, length


def _described(
    dtype: str, shape: list[int], checksum: int
) -> tuple[np.dtype[Any], tuple[int, ...], int]:
    if not _DTYPE.fullmatch(dtype) or len(shape) > 8:
        raise ValueError
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError
    return np.dtype(dtype), tuple(shape), checksum


def _may_count(dtype: np.dtype[Any]) -> bool:
    """Whether damage to such an array could set the size of another, or spoil a label."""
    return dtype.kind not in "fb" and dtype.itemsize > 1


def _padding(position: int) -> int:
    return -position % _ALIGNMENT


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
