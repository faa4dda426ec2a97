"""Minka's eq. 4 as a bilinear form.

Rows hold the class probabilities of all tasks side by side. A query becomes the cost of predicting
each class; an entry stays as it is. Under a loss without rewards no term is negative, so nothing
cancels: a distance of zero is exact, and a tiny one keeps its digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cdm._core.forms.bilinear import Bilinear
from cdm._core.rows import probabilities
from cdm._engine.bilinear import Term, lengths_column
from cdm._engine.items import Items
from cdm._engine.projection import squares
from cdm._engine.scores import SLAB_WORK
from cdm._engine.threads import threads_for
from cdm._util.types import FLOAT32, FLOAT64, Doubles, Floats, FloatType, Indices

_PROMISE = {FLOAT32: 1e-3, FLOAT64: 1e-7}
_RELATIVE_FLOAT32_PROMISE = 1e-5
_LARGEST_FLOAT32_LOSS = 1e30
# With fewer rows on either side, copying the entries costs more than shorter products save.
_LEAST_ROWS_TO_SHORTEN = 512


def _rounding(depth: int, dtype: FloatType) -> float:
    """The most error in a sum of products, as a share of its largest partial sum.

    Tasks that are alike add alike terms, whose errors pile up rather than average out.
    """
    return float(np.finfo(dtype).eps) / 2 * (depth + 3)


@dataclass(frozen=True)
class _LossTerm(Term):
    """Its partial sums are bounded by the losses, far more tightly than by the vectors' lengths."""

    narrow: bool = False

    def float32_suffices(self, tolerance: float) -> bool:
        return self.narrow and self.entries["vector"].dtype == FLOAT32


class ExpectedLoss:
    """Tasks of ``sizes`` classes, with weights of one sign that sum to at most 1 in size.

    A matrix of None is the 0/1 loss.
    """

    def __init__(
        self, sizes: Sequence[int], matrices: Sequence[Doubles | None], weights: Doubles
    ) -> None:
        self._starts: Indices = np.cumsum([0, *sizes], dtype=np.int64)
        self._losses = probabilities.Losses(self._starts, matrices, weights)
        mixed = [size for size, matrix in zip(sizes, matrices, strict=True) if matrix is not None]
        self._work = 16 * sum(sizes) + sum(size**2 for size in mixed)  # for one query
        distinct = {id(matrix): matrix for matrix in matrices if matrix is not None}.values()
        self._same_sign = all(matrix.min() >= 0 for matrix in distinct)
        self._largest = max([1.0, *(float(np.abs(matrix).max()) for matrix in distinct)])

    def term(self, queries: Floats, entries: Items) -> Term:
        """For entries from `plain_entries`."""
        costs = self._costs(queries, FLOAT64)
        lengths = lengths_column(squares(costs, np.ones(costs.shape[1])))
        narrow = self._float32_suffices()
        return _LossTerm(costs, lengths, np.zeros((len(costs), 1)), entries, narrow=narrow)

    def form(
        self, queries: Floats, entries: Floats, sum_error: float, dtype: FloatType
    ) -> Bilinear:
        """For rows that meet once, and whose entries' tasks sum to within ``sum_error`` of 1."""
        working = FLOAT32 if dtype == FLOAT32 and self._float32_suffices() else FLOAT64
        error = self._largest * (_rounding(queries.shape[1], working) + sum_error)
        many = min(len(queries), len(entries)) >= _LEAST_ROWS_TO_SHORTEN
        if many and self._same_sign and error <= _PROMISE[dtype]:
            shorter = self._shortened(queries, entries, error, working)
            if shorter is not None:
                return shorter
        return Bilinear(self._costs(queries, working), entries)

    def _float32_suffices(self) -> bool:
        # With terms of one sign no partial sum exceeds the score, so the relative promise helps.
        relative = _RELATIVE_FLOAT32_PROMISE if self._same_sign else 0
        excess = _rounding(int(self._starts[-1]), FLOAT32) - relative
        return self._largest < _LARGEST_FLOAT32_LOSS and self._largest * excess <= _PROMISE[FLOAT32]

    def _shortened(
        self, queries: Floats, entries: Floats, error: float, dtype: FloatType
    ) -> Bilinear | None:
        """The form without each task's last class, whose probability the others imply.

        Its terms cancel, so there is none if some distance might be within ``error`` of zero.
        """
        summary = np.empty((len(queries), 2))
        costs = self._costs(queries, dtype, summary)
        last_costs, least_distances = summary.T
        if np.abs(least_distances).min() <= 2 * error:
            return None
        threads = threads_for(8 * entries.size)
        kept = probabilities.without_last_classes(entries, self._starts, threads)
        return Bilinear(costs, kept, last_costs[:, None].copy(), np.zeros(len(kept)))

    def _costs(self, rows: Floats, dtype: FloatType, summary: Doubles | None = None) -> Floats:
        left_out = 0 if summary is None else len(self._starts) - 1
        costs = np.empty((len(rows), rows.shape[1] - left_out), dtype)
        threads, step = threads_for(len(rows) * self._work), max(int(SLAB_WORK / self._work), 1)
        for start in range(0, len(rows), step):
            slab = slice(start, start + step)
            totals = None if summary is None else summary[slab]
            self._losses.costs(rows[slab], costs[slab], totals, threads)
        return costs
