"""Inner products of sparse rows. Items have one column, ``vector``, a CSR array."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from cdm._core.forms.form import Dense, Form
from cdm._core.forms.sparse import Inverted, Rows, Sparse
from cdm._core.sinks.sink import Sink
from cdm._core.sinks.threshold import Threshold
from cdm._core.sinks.topk import TopK
from cdm._engine.items import Items
from cdm._engine.scores import SLAB_WORK, Best, Compiled, Diagonal, Pairs, Scores
from cdm._engine.threads import threads_for
from cdm._util.progress import Advance
from cdm._util.types import Array, Doubles, Floats, FloatType, Indices

_BLOCK_SCORES = 2**21
# One step through a list, in multiply-adds of a tile.
_STEP_COST = 16
# The entries of its lists that a query reads, when it only looks for candidates. Lists grow with
# the entries, so beyond the least the budget is a multiple of the root of their number.
_LEAST_BUDGET, _BUDGET_FACTOR = 1500, 6
_MOST_ENTRIES_READ_IN_FULL = 20_000


class SparseScores(Scores):
    """``scale * <query, entry> + offset``. With a ``budget``, as `Inverted` has it, searches are
    approximate."""

    def __init__(
        self,
        queries: Items,
        entries: Items,
        dtype: FloatType,
        scale: float = 1.0,
        offset: float = 0.0,
        budget: float = np.inf,
    ) -> None:
        super().__init__((len(queries), len(entries)), dtype, cost=_STEP_COST)
        self.queries = queries
        self.entries = entries
        self._map = (scale, offset)
        self._budget = budget

    def mapped(self, scales: Doubles, offsets: Doubles, groups: Array | None) -> Scores:
        scale, offset = np.multiply(self._map, scales[0]).tolist()
        return SparseScores(self.queries, self.entries, self.dtype, scale, offset + offsets[0])

    def within_budget(self) -> "SparseScores":
        """For a search among many entries that need not be exact."""
        budget = max(_LEAST_BUDGET, _BUDGET_FACTOR * self.shape[1] ** 0.5)
        if self.shape[1] <= _MOST_ENTRIES_READ_IN_FULL:
            budget = np.inf
        return SparseScores(self.queries, self.entries, self.dtype, *self._map, budget)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        sides = [_remembered_rows(items) for items in (self.queries, self.entries)]
        return Compiled(Sparse(sides[0], sides[1], *self._map), self.dtype).at(pairs, advance)

    @cached_property
    def _inverted(self) -> Inverted:
        used, lists = self.entries.remember("lists", lambda: _lists(self.entries["vector"]))
        own = self.queries["vector"]
        # A column that no entry has gets the last list, which is empty.
        places = _places(used, own.indices, own.shape[1])
        queries = Rows(own.indptr.astype(np.int64, copy=False), places, own.data, len(used) + 1)
        return Inverted(queries, lists, *self._map, self._budget)

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        (n_rows, width), step = self.shape, max(_BLOCK_SCORES // max(self.shape[1], 1), 2)
        for top in range(0, n_rows if width else 0, step):
            block = np.empty((min(step, n_rows - top), width))
            self._inverted.fill(top, block, threads_for(block.size * _STEP_COST))
            yield Dense(block, top, 0)

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best:
        self._feed(sink := TopK(self.shape, self.dtype, self._threads, 1, k), diagonal, k, advance)
        return sink.result()

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs:
        sink = Threshold(self.shape, self.dtype, self._threads, 1, threshold, most)
        self._feed(sink, diagonal, self.shape[1], advance)
        return sink.result()

    @property
    def _threads(self) -> int:
        return threads_for((self.shape[0] - 1) * self.shape[1] * _STEP_COST)

    def _feed(
        self, sink: Sink, diagonal: Diagonal | None, most_zeros: int, advance: Advance
    ) -> None:
        (n_rows, width), skips = self.shape, diagonal or Diagonal(np.full(self.shape[0], -1))
        step = max(
            int(sink.threads * SLAB_WORK / _STEP_COST / min(width + 1, 4 * self._budget)), 32
        )
        for top in range(0, n_rows if width else 0, step):
            if not self._inverted.feed(
                sink, top, top + step, skips.own, skips.later_only, most_zeros
            ):
                return
            advance(min(step, n_rows - top) * width)


def _remembered_rows(items: Items) -> Rows:
    return items.remember("rows", lambda: _rows(items["vector"]))


def _rows(matrix: Any) -> Rows:
    starts, columns = matrix.indptr.astype(np.int64, copy=False), matrix.indices
    return Rows(starts, columns.astype(np.int32, copy=False), matrix.data, matrix.shape[1])


def _places(used: Array, columns: Array, width: int) -> Array:
    """The position of each column among the used ones; for others, one past the end."""
    if 16 * len(columns) > width:
        table = np.full(width, len(used), np.int32)
        table[used] = np.arange(len(used))
        return np.asarray(table[columns])
    places = np.searchsorted(used, columns)
    found = np.append(used, [-1])[places] == columns
    return np.where(found, places, len(used)).astype(np.int32)


def _lists(matrix: Any) -> tuple[Array, Rows]:
    """The columns that are in use, and the entries that have each."""
    used, narrow = narrowed_columns(matrix)
    return used, _rows(narrow.T.tocsr())


def narrowed_columns(matrix: Any) -> tuple[Array, Any]:
    """The columns that are in use, and the matrix of only those and one empty one."""
    if 16 * matrix.nnz > matrix.shape[1]:
        seen = np.zeros(matrix.shape[1], bool)
        seen[matrix.indices] = True
        used = np.flatnonzero(seen)
    else:
        used = np.unique(matrix.indices)
    starts = matrix.indptr.astype(np.int32) if matrix.nnz < 2**31 else matrix.indptr
    parts = matrix.data, _places(used, matrix.indices, matrix.shape[1]), starts
    return used, scipy.sparse.csr_array(parts, (matrix.shape[0], len(used) + 1))
