"""The query side of a call on a gallery, in batches that a measure can score."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cdm._engine.items import Items
from cdm._index.index import Entries
from cdm._index.row_sets import RowSets
from cdm._util.types import Indices, Rows

# Settings of an estimator that have no bearing on its scores.
_COSMETIC = {"verbose", "_sklearn_output_config"}


class Queries:
    """Rows, or the entries of a gallery, to be scored against ``entries``."""

    def __init__(self, source: Rows | Entries, entries: Entries) -> None:
        self._measure, self._dtype = entries.measure, entries.dtype
        self._sets: Items | RowSets | None = None
        if not isinstance(source, Entries):
            self._rows = self._measure._check_rows(source, "X")
            self.count = int(self._rows.shape[0])
            return
        if not _same(source.measure, entries.measure):
            raise ValueError(
                "X is a gallery of a different measure, so its entries cannot be compared with "
                "these. Make both galleries from the same fitted measure."
            )
        self._sets = source.sets()
        self.count = len(self._sets)

    def batches(self, step: int) -> Iterator[tuple[Indices, Items | RowSets]]:
        """Positions and queries, at most ``step`` at a time and all of one size."""
        sets = self._sets
        groups = sets.size_groups()[1] if isinstance(sets, Items) else None
        if sets is not None and groups is not None:
            order = np.argsort(groups, kind="stable")
            for members in np.split(order, np.cumsum(np.bincount(groups))[:-1]):
                for start in range(0, len(members), step):
                    yield members[start : start + step], sets.take(members[start : start + step])
            return
        for start in range(0, self.count, step):
            block = slice(start, min(start + step, self.count))
            positions = np.arange(block.start, block.stop)
            if sets is None:
                yield positions, self._measure._encode(self._rows[block], self._dtype)
            else:
                yield positions, sets.take(block)


def _same(a: Any, b: Any) -> bool:
    """Whether two measures, or parts of them, hold the same state."""
    if a is b:
        return True
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        if a.dtype.hasobject:
            return _same(a.tolist(), b.tolist())
        return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")
    if type(a) is not type(b):
        return False
    if sparse.issparse(a):
        return bool(b.shape == getattr(a, "shape", None) and not (b != a).nnz)
    if hasattr(a, "equals"):  # a frame
        return bool(a.equals(b))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, dict):
        keys = a.keys() - _COSMETIC
        return keys == b.keys() - _COSMETIC and all(_same(a[key], b[key]) for key in keys)
    if is_dataclass(a):
        return all(_same(getattr(a, field.name), getattr(b, field.name)) for field in fields(a))
    # Functions have no state, and are copied by reference.
    state = None if isinstance(a, type) else a.__getstate__()
    if state is None:
        return bool(a == b or (a != a and b != b))
    return _same(state, b.__getstate__())
