"""One number for each encoded row, by which it is known again when it is discarded."""

import zlib

import numpy as np

from cdm._engine.items import Items, PerItem
from cdm._util.types import Doubles, Indices

_COLUMNS_READ = 32
# A row encoded on another machine, or given again in float32, differs by rounding.
_TOLERANCE = 3e-6
_ADDED_BY_ENROLMENT = ("codes", "step", "cohort")


def marks_of(items: Items) -> Doubles:
    """``(n, 2)``: the mark, and the sum of the sizes of its terms."""
    marks = np.zeros((len(items), 2))
    for name in sorted(items.columns):
        if not _is_added(name):
            marks += _sums(items[name], zlib.crc32(name.encode()) % 1000)
    return marks


def as_encoded(items: Items) -> Items:
    """Enrolled rows, without the columns that only a search needs."""
    return Items({name: items[name] for name in items.columns if not _is_added(name)})


def _is_added(name: str) -> bool:
    return any(word in name for word in _ADDED_BY_ENROLMENT)


def _sums(column: PerItem, phase: int) -> Doubles:
    if not isinstance(column, np.ndarray):
        terms = column.data * np.sin(column.indices + float(phase))
        rows = np.arange(n := column.shape[0]).repeat(np.diff(column.indptr))
        return np.column_stack([np.bincount(rows, own, n) for own in (terms, np.abs(terms))])
    if column.dtype.kind == "O":
        hashes = [zlib.crc32(repr(np.asarray(cell).tolist()).encode()) / 2**32 for cell in column]
        return np.column_stack([hashes, np.zeros(len(column))])
    flat = column.reshape(len(column), int(np.prod(column.shape[1:])))
    flat = np.arcsinh(flat[:, :: flat.shape[1] // _COLUMNS_READ + 1], dtype=np.float64)
    terms = flat * np.sin(phase + np.arange(flat.shape[1]) ** 2)
    return np.column_stack([terms.sum(axis=1), np.abs(terms).sum(axis=1)])


def matches(items: Items, owners: Indices, marks: Doubles, their_owners: Indices) -> Indices:
    """For each item, a place of its own among the marks of its owner; or -1."""
    order = np.argsort(their_owners, kind="stable")
    firsts, stops = (their_owners[order].searchsorted(owners, side) for side in ("left", "right"))
    free, found = marks[order], np.full(len(owners), -1)
    for row, ((mark, size), first, stop) in enumerate(
        zip(marks_of(items), firsts, stops, strict=True)
    ):
        gaps = np.abs(free[first:stop] - mark)
        if gaps.min(initial=np.inf) <= _TOLERANCE * size:
            found[row], free[first + gaps.argmin()] = order[first + gaps.argmin()], np.inf
    return found
