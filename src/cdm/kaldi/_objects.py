"""Kaldi's vectors and matrices, binary and text.

Binary: `FV `, `DV `, `FM ` or `DM ` (float or double, vector or matrix), each size as the byte 4
and an int32, then the values, all little-endian. Text: `[ values ]`, a matrix's rows on lines.
"""

import math
import mmap
import re
import struct
from pathlib import Path
from typing import NoReturn

import numpy as np

from cdm._util.types import Doubles, Floats
from cdm.kaldi._files import as_text, quote
from cdm.kaldi._words import is_number, to_numbers

# Precedes a binary object at the start of a file, or after its key in an archive.
BINARY_MARK = b"\0B"

_SIZE = struct.Struct("<bi")
_TYPES = {b"FV ": ("<f4", 1), b"DV ": ("<f8", 1), b"FM ": ("<f4", 2), b"DM ": ("<f8", 2)}
_SPACE = re.compile(rb"\s*")


class ObjectReader:
    """A position in a file's bytes. Binary arrays are views, so a header allocates nothing."""

    def __init__(self, data: bytes | mmap.mmap, name: str, position: int = 0) -> None:
        self.data = data
        self.name = name  # how errors refer to the file, or to the entry being read
        self.position = position
        self.binary = False

    def fail(self, problem: str) -> NoReturn:
        if self.data.find(b"\0") >= 0 or self.position > len(self.data):
            place = f"byte {self.position}"
        else:
            line = self.data[: self.position].count(b"\n") + 1
            place = f"line {line}"
        raise ValueError(f"{self.name}, {place}: {problem}")

    def unexpected(self, wanted: str) -> NoReturn:
        if not (found := self.peek(20)):
            self.fail(f"expected {wanted}, but the file ends. It is truncated: copy it again.")
        self.fail(
            f"expected {wanted}, found {quote(found)}. The file is damaged or of another kind."
        )

    def peek(self, size: int) -> bytes:
        return self.data[self.position : self.position + size]

    def match(self, pattern: re.Pattern[bytes]) -> bytes | None:
        """Step over the pattern if it comes next."""
        if self.position > len(self.data) or not (found := pattern.match(self.data, self.position)):
            return None
        self.position = found.end()
        return found[0]

    def at_end(self) -> bool:
        self.match(_SPACE)
        return self.position >= len(self.data)

    def expect_end(self) -> None:
        if not self.at_end():
            self.unexpected("the end of the file")

    def begin_object(self) -> None:
        self.binary = self.peek(len(BINARY_MARK)) == BINARY_MARK
        if self.binary:
            self.position += len(BINARY_MARK)

    def expect(self, token: bytes, wanted: str) -> None:
        self.match(_SPACE)
        if self.peek(len(token)) != token:
            self.unexpected(wanted)
        self.position += len(token)
        if self.peek(1) == b" ":
            self.position += 1

    def count(self) -> int:
        """A binary integer that cannot be negative."""
        field = self.peek(_SIZE.size)
        if len(field) < _SIZE.size:
            self.fail("the file ends inside a header. It is truncated: copy it again.")
        width, value = _SIZE.unpack(field)
        if width != 4 or value < 0:
            self.unexpected("a count")
        self.position += _SIZE.size
        return int(value)

    def vector(self) -> Floats:
        """A vector, or a matrix of one row, which is how some toolkits store an embedding."""
        start = self.position
        array = self._binary_array() if self.binary else self._text_matrix()
        if array.ndim == 2 and len(array) > 1:
            self.position = start
            self.fail(
                f"expected a vector, found a {array.shape[0]} x {array.shape[1]} matrix. "
                "If these are the features of frames, extract one embedding from each first."
            )
        return array.reshape(-1)

    def matrix(self) -> Floats:
        array = self._binary_array() if self.binary else self._text_matrix()
        if array.ndim == 1:
            self.fail("expected a matrix, found a vector. Check that this is the right file.")
        return array

    def _binary_array(self) -> Floats:
        tag = self.peek(3)
        if tag.startswith(b"CM"):
            self.fail(
                "this is a compressed matrix, as of the features of frames. Extract embeddings "
                "from those, or expand it with Kaldi's copy-matrix."
            )
        if tag not in _TYPES:
            self.unexpected("a vector or a matrix of floats")
        self.position += len(tag)
        dtype, n_axes = _TYPES[tag]
        shape = [self.count() for _ in range(n_axes)]
        size = math.prod(shape)
        needed, left = size * np.dtype(dtype).itemsize, len(self.data) - self.position
        if needed > left:
            self.fail(
                f"{size} values need {needed} bytes, but {left} are left. "
                "The file is truncated or damaged: copy it again."
            )
        if size == 0:
            self.fail("the array is empty. Check the step that wrote it.")
        array: Floats = np.frombuffer(self.data, dtype, size, self.position).reshape(shape)
        self.position += needed
        return array

    def _text_matrix(self) -> Doubles:
        if self.peek(3) == b"PKL":
            self.fail("this entry is a pickle, which is never loaded. Save it as a Kaldi vector.")
        if self.peek(4) in (b"RIFF", b"fLaC", b"NIST", b"OggS"):
            self.fail("this is audio. Extract one embedding from each recording first.")
        if self.peek(4) in (b"\x93NUM", b"PK\3\4"):
            self.fail("this is a file of NumPy or PyTorch. Load it with that library.")
        self.expect(b"[", "'[' or a binary Kaldi object")
        end = self.data.find(b"]", self.position)
        if end < 0:
            self.fail("'[' is never closed. The file is truncated: copy it again.")
        rows: list[Doubles] = []
        for line in self.data[self.position : end].split(b"\n"):
            if words := line.split():
                if (row := to_numbers(words)) is None:
                    word = next(word for word in words if not is_number(word))
                    self.fail(
                        f"{quote(word)} is not a number. Write numbers with a decimal point and "
                        "spaces between them, and close each '[' with ']'."
                    )
                if rows and len(row) != len(rows[0]):
                    self.fail(
                        f"this row has {len(row)} values where the first has {len(rows[0])}. "
                        "Keep a vector, or each row of a matrix, on one line."
                    )
                rows.append(row)
            self.position += len(line) + 1
        if not rows:
            self.fail("the array is empty. Check the step that wrote it.")
        return np.array(rows)


def is_binary(data: bytes) -> bool:
    """Whether it has Kaldi's mark for that, at its start or after a key."""
    first = data.find(b"\0")
    marked = data[first : first + 2] == BINARY_MARK and (not first or data[first - 1] in b" \t")
    return marked or b" PKL\x80" in data


def read_objects(name: str) -> bytes:
    """A file that may be binary or text."""
    data = Path(name).read_bytes()
    return data if is_binary(data) else as_text(data, name)


def open_object(name: str) -> ObjectReader:
    """A reader for a file that holds one object and no key."""
    reader = ObjectReader(read_objects(name), name)
    reader.begin_object()
    return reader


def finite_doubles(array: Floats, what: str) -> Doubles:
    """An aligned float64 copy of a model's parameter."""
    if not (finite := np.isfinite(array)).all():
        index = np.argwhere(~finite)[0].tolist()
        raise ValueError(f"{what} has NaN or infinity at {index}. Estimate it again.")
    return np.array(array, np.float64, order="C")


def binary_header(shape: tuple[int, ...], itemsize: int) -> bytes:
    tag = next(tag for tag, kind in _TYPES.items() if kind == (f"<f{itemsize}", len(shape)))
    return tag + b"".join(_SIZE.pack(4, size) for size in shape)


def binary_object(array: Floats) -> bytes:
    """A float32 or float64 vector or matrix, without the binary mark."""
    values = array.astype(f"<f{array.itemsize}", copy=False)
    return binary_header(array.shape, array.itemsize) + values.tobytes()


def text_object(array: Floats) -> bytes:
    """Laid out as by Kaldi, but with enough digits to lose nothing."""
    # The flag keeps the decimal point: kaldiio takes "[ 1 2.5 ]" for integers, and fails.
    row = (b"%#.9g " if array.itemsize == 4 else b"%#.17g ") * array.shape[-1]
    layout: bytes = b" " + row if array.ndim == 1 else (b"\n  " + row) * len(array)
    return b" [" + layout % tuple(array.ravel().tolist()) + b"]\n"
