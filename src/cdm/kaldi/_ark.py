"""Archives of vectors: each entry is a key, a space and a Kaldi object.

When all entries are alike, a regular expression walks them. Anything else is read one entry at a
time, which also finds the words for what is wrong.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cdm._util.types import Array, Floats, Indices
from cdm.kaldi._files import quote
from cdm.kaldi._keys import KEY
from cdm.kaldi._objects import ObjectReader

_KEY_AND_SPACE = re.compile(KEY + rb"[ \t]")
_FIRST_ENTRY = re.compile(rb"\s*" + KEY + rb"[ \t](?:\0|PKL\x80|\s*\[)")
# The second branch swallows the rest of a faulty file, and shows up as an empty key.
_TEXT_ENTRY = re.compile(rb"(" + KEY + rb")[ \t]+\[\s*+([-+.\w \t]+)\]\s*|.+", re.DOTALL)


def is_ark(data: bytes) -> bool:
    return _FIRST_ENTRY.match(data) is not None


def entries(data: bytes, name: str) -> Iterator[tuple[bytes, ObjectReader]]:
    """Yield each key with a reader at its object, which the caller must consume."""
    reader = ObjectReader(data, name)
    while not reader.at_end():
        reader.name = name
        key = (reader.match(_KEY_AND_SPACE) or reader.unexpected("a key and its value"))[:-1]
        reader.name = f"{name}, key {quote(key)}"
        reader.begin_object()
        yield key, reader


def read_ark(data: bytes, name: str) -> tuple[list[bytes], Floats]:
    key, reader = next(entries(data, name))
    first = reader.vector()
    if reader.binary:
        header = data[data.index(key) + len(key) : reader.position - first.nbytes]
        alike = _read_binary(data, header, first)
    else:
        alike = _read_text(data)
    if alike is not None:
        return alike
    keys, rows = zip(*((key, entry.vector()) for key, entry in entries(data, name)), strict=True)
    check_lengths([len(row) for row in rows], keys, name)
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        return list(keys), np.array(rows)


def check_lengths(lengths: Sequence[int], keys: Sequence[bytes], name: str) -> None:
    for key, length in zip(keys, lengths, strict=True):
        if length != lengths[0]:
            raise ValueError(
                f"{name}: {quote(key)} has {length} values but {quote(keys[0])} has {lengths[0]}. "
                "Keep vectors of different lengths in separate files."
            )


def gather(data: Array, starts: Indices, like: Floats) -> Floats:
    """The vectors, of the length and type of `like`, whose values begin at these bytes."""
    return sliding_window_view(data, like.nbytes)[starts].view(like.dtype)


def _read_binary(data: bytes, header: bytes, first: Floats) -> tuple[list[bytes], Floats] | None:
    entry = b"(%s)%s.{%d}|.+" % (KEY, re.escape(header), first.nbytes)
    keys = re.findall(entry, data, re.DOTALL)
    if not keys[-1]:
        return None
    sizes = np.fromiter(map(len, keys), np.int64, len(keys)) + len(header) + first.nbytes
    return keys, gather(np.frombuffer(data, np.uint8), sizes.cumsum() - first.nbytes, first)


def _read_text(data: bytes) -> tuple[list[bytes], Floats] | None:
    keys, values = zip(*_TEXT_ENTRY.findall(data.lstrip()), strict=True)
    if not keys[-1]:
        return None
    try:
        rows = np.loadtxt(values, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None
    return (list(keys), rows) if len(rows) == len(keys) else None
