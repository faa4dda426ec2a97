"""Arrays from an .npz file. ``numpy.load`` would allocate whatever a header claims."""

import io
import math
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from cdm._util.types import Floats

# What zipfile raises on damaged bytes; RuntimeError covers encryption and unknown versions.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)
_HEADER_ERRORS = (ValueError, TypeError, SyntaxError, TokenError, RecursionError, IndexError)


def read_npz(name: str, keys: Sequence[str], usual_name: str) -> list[Floats]:
    data = io.BytesIO(Path(name).read_bytes())
    try:
        with zipfile.ZipFile(data) as archive:
            present = [member.removesuffix(".npy") for member in archive.namelist()]
            members = {key: _unpack(archive, f"{key}.npy") for key in keys if key in present}
    except (*_ZIP_ERRORS, KeyError) as error:
        raise ValueError(
            f"{name} is truncated, damaged or not an .npz file ({error}). Copy it again."
        ) from None
    if len(members) < len(keys):
        raise ValueError(
            f"{name} holds the arrays {present[:10]}, not {', '.join(keys[:-1])} and {keys[-1]}. "
            f"Pass pyannote's {usual_name}."
        )
    return [_parse_npy(members[key], f"{name}: {key}") for key in keys]


def _unpack(archive: zipfile.ZipFile, member: str) -> bytes:
    if archive.getinfo(member).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("NumPy does not use this compression")
    return archive.read(member)


def _parse_npy(data: bytes, what: str) -> Floats:
    file, npy = io.BytesIO(data), np.lib.format
    try:
        is_first = npy.read_magic(file) == (1, 0)
        with warnings.catch_warnings(action="ignore"):  # of a header that Python 2 wrote
            read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, fortran, dtype = read(file)
        if dtype.kind not in "fi" or len(shape) > 2 or min(shape, default=1) < 1:
            raise ValueError
    except _HEADER_ERRORS:
        raise ValueError(
            f"{what} is not a vector or matrix of numbers, and pickles are never loaded. "
            "Save it as a float array."
        ) from None
    if math.prod(shape) * dtype.itemsize != len(data) - file.tell():
        raise ValueError(
            f"{what} claims the shape {shape} but has {len(data) - file.tell()} bytes. "
            "The file is damaged: copy it again."
        )
    values: Floats = np.frombuffer(data, dtype, offset=file.tell())
    return values.reshape([int(size) for size in shape], order="F" if fortran else "C")
