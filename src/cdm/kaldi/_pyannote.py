"""pyannote's `plda.npz`: Kaldi's three arrays under the names mu, tr and psi."""

import io
import math
import re
import zipfile
import zlib

import numpy as np

from cdm._util.atomic import atomic_write
from cdm._util.types import Floats
from cdm.kaldi._files import FilePath, file_name
from cdm.kaldi._plda import PldaArrays

# pyannote divides by psi and inverts the result; much below this, rounding turns it negative.
SMALLEST_PSI = 1e-6

_NAMES = ("mu", "tr", "psi")
# numpy.load allocates whatever a header claims before it reads, so the header is parsed here.
_NPY_HEADER = re.compile(
    rb"\x93NUMPY(?:\x01\0..|[\x02\x03]\0....)\{'descr': '(?P<dtype>[<>][fi][248])', "
    rb"'fortran_order': (?P<fortran>True|False), "
    rb"'shape': \((?P<shape>(?:[1-9]\d{0,9}\b,? ?){0,2})\), \} *\n",
    re.DOTALL,
)
# What zipfile raises on damaged bytes; RuntimeError covers encryption and unknown versions.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)


def read_pyannote_arrays(path: FilePath) -> PldaArrays:
    name = file_name(path)
    with open(name, "rb") as file:
        data = io.BytesIO(file.read())
    try:
        with zipfile.ZipFile(data) as archive:
            present = [member.removesuffix(".npy") for member in archive.namelist()]
            members = {key: _unpack(archive, f"{key}.npy") for key in _NAMES if key in present}
    except (*_ZIP_ERRORS, KeyError) as error:
        raise ValueError(
            f"{name} is truncated, damaged or not an .npz file ({error}). Copy it again."
        ) from None
    if len(members) < len(_NAMES):
        raise ValueError(
            f"{name} holds the arrays {present[:10]}, not mu, tr and psi. Pass pyannote's plda.npz."
        )
    mean, transform, psi = (_parse_npy(members[key], f"{name}: {key}") for key in _NAMES)
    return PldaArrays.checked(mean, transform, psi, name)


def write_pyannote_arrays(path: FilePath, model: PldaArrays) -> None:
    name = file_name(path)
    model = PldaArrays.checked(model.mean, model.transform, model.psi, "The model")
    with atomic_write(name) as file:
        np.savez(file, mu=model.mean, tr=model.transform, psi=np.maximum(model.psi, SMALLEST_PSI))


def _unpack(archive: zipfile.ZipFile, member: str) -> bytes:
    if archive.getinfo(member).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("NumPy does not use this compression")
    return archive.read(member)


def _parse_npy(data: bytes, what: str) -> Floats:
    if not (header := _NPY_HEADER.match(data)):
        raise ValueError(
            f"{what} is not a vector or matrix of numbers, and pickles are never loaded. "
            "Save it as a float array."
        )
    dtype = np.dtype(header["dtype"].decode())
    shape = [int(size) for size in re.findall(rb"\d+", header["shape"])]
    if math.prod(shape) * dtype.itemsize != len(data) - header.end():
        raise ValueError(
            f"{what} claims the shape {tuple(shape)} but has {len(data) - header.end()} bytes. "
            "The file is damaged: copy it again."
        )
    values: Floats = np.frombuffer(data, dtype, offset=header.end())
    return values.reshape(shape, order="F" if header["fortran"] == b"True" else "C")
