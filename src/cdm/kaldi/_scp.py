"""Script files: each line is a key and where its vector lies, `path:offset` or just `path`."""

import mmap
import os
import re
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cdm._util.types import Floats, Indices
from cdm.kaldi._ark import check_lengths, gather
from cdm.kaldi._files import quote
from cdm.kaldi._keys import KEY
from cdm.kaldi._objects import ObjectReader
from cdm.kaldi._words import split_lines

# Key, then either path and offset or a path alone. A path may hold spaces and colons.
_LINE = re.compile(rb"(" + KEY + rb")[^\S\n]*(?:(.+):(\d{1,18})[^\S\n]*$|(.*))", re.MULTILINE)


class _NoSuchArchive(FileNotFoundError, ValueError):
    """Either the archive is missing or the script file is wrong."""


def read_scp(data: bytes, name: str) -> tuple[list[bytes], Floats]:
    lines = np.concatenate([block.lines for block in split_lines(data, name)])
    keys, archives, offsets, whole_files = zip(*_LINE.findall(data), strict=True)
    if any(whole_files):
        archives = tuple(map(bytes.rstrip, map(bytes.__add__, archives, whole_files)))
    starts = np.fromiter(map(int, map(b"0".__add__, offsets)), np.int64, len(keys))
    code_of = dict(zip(dict.fromkeys(archives), count()))
    codes = np.fromiter(map(code_of.__getitem__, archives), np.int64, len(keys))

    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.bincount(codes).cumsum()[:-1])
    parts = []
    for file, rows in zip(code_of, groups, strict=True):
        path = _locate(file, name, lines[rows[0]])
        parts.append(_read_at(path, starts[rows], list(map(keys.__getitem__, rows.tolist())), name))
    check_lengths([part.shape[1] for part in parts], [keys[rows[0]] for rows in groups], name)
    if len(parts) == 1:
        return list(keys), parts[0]
    vectors = np.empty((len(keys), parts[0].shape[1]), np.result_type(*{p.dtype for p in parts}))
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        for rows, part in zip(groups, parts, strict=True):
            vectors[rows] = part
    return list(keys), vectors


def _locate(file: bytes, script: str, line: int) -> str:
    place = f"{script}, line {line}"
    if not file:
        raise ValueError(
            f"{place}: expected 'key path:offset' or 'key [ values ]', separated by spaces or "
            "tabs. Check that this is an scp or ark file."
        )
    if file.endswith(b"|") or file.startswith(b"|") or file == b"-":
        raise ValueError(
            f"{place}: {quote(file)} is a pipe, and commands are never run. "
            "Write the vectors to an archive with Kaldi's copy-vector."
        )
    if re.search(rb"\[[\d:,]+\]$", file):
        raise ValueError(f"{place}: {quote(file)} asks for a range. Remove it and slice the array.")
    path = os.fsdecode(file)
    for candidate in (path, os.path.join(os.path.dirname(script), path)):
        if os.path.isfile(candidate):
            return candidate
    raise _NoSuchArchive(
        f"{place}: there is no file {quote(file, 500)}, from the working directory or from the "
        "scp file's. Correct the path, or read the ark file itself."
    )


def _read_at(path: str, starts: Indices, keys: list[bytes], script: str) -> Floats:
    """The vectors at these offsets. The file is mapped, since they may be a small part of it."""
    with open(path, "rb") as file:
        is_empty = os.fstat(file.fileno()).st_size == 0
        data = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def open_entry(row: int) -> ObjectReader:
        entry = ObjectReader(data, f"{script}, key {quote(keys[row])}: {path}", int(starts[row]))
        entry.begin_object()
        return entry

    reader = open_entry(0)
    first = reader.vector()
    size = reader.position - int(starts[0])
    if reader.binary and starts.max() + size <= len(data):
        content = np.frombuffer(data, np.uint8)
        headers = sliding_window_view(content, size - first.nbytes)[starts]
        if (headers == headers[0]).all():
            return gather(content, starts + headers.shape[1], first)
    rows = [open_entry(row).vector() for row in range(len(keys))]
    check_lengths([len(row) for row in rows], keys, script)
    with np.errstate(invalid="ignore"):
        return np.array(rows)
