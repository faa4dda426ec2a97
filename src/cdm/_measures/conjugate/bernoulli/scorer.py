"""The evidence ratio of binary vectors under Beta priors.

Against a set of m rows with l ones, a single row x scores the sum over features of::

    x log(1 + l / alpha) + (1 - x) log(1 + (m - l) / beta) - log(1 + m / (alpha + beta))

which is bilinear. Items have the columns of bilinear entries, and ``ones``.
Many queries of n rows each take n such products. Other sets score as counts do, with the ones and
the zeros of a feature as two words.
"""

import math
from typing import Any

import numpy as np

from cdm._base.scorer import EvidenceScorer
from cdm._calibration.calibration import Calibration
from cdm._core.forms.counts import SharedCounts, summed_overlaps
from cdm._core.forms.rescaled import Rescaled
from cdm._engine.bilinear import BilinearScores, Term, plain_entries, with_codes
from cdm._engine.blocks import row_blocks
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.projection import project
from cdm._engine.scores import Compiled, Scores, Tiled
from cdm._heldout.sampler import row_keys
from cdm._measures.conjugate.multinomial.counts import as_counts
from cdm._measures.conjugate.numerics import log_rising
from cdm._util.progress import silent
from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, Floats, FloatType, Indices, Rows

# A product costs two logs a feature of an entry, and counts cost about as much for each query.
_LEAST_QUERIES_A_PRODUCT = 2
_BLOCK_QUERIES = 1024
_BLOCK_LOGS = 2**21


class BernoulliScorer(EvidenceScorer):
    threshold: float
    used: Indices
    """The columns that the model reads. Alpha and beta have a value for each."""
    alpha: Doubles
    beta: Doubles
    units: Calibration | None = None
    """Its scales multiply the stored vectors, so that those of older files serve as they are."""

    def _ones(self, rows: Array) -> Array:
        return above(rows, self.threshold).take(self.used, axis=1)

    def keys(self, rows: Rows) -> Doubles:
        ones = self._ones(rows)
        return row_keys(ones, np.zeros(ones.shape[1]), np.ones(ones.shape[1]))

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._of_ones(self._ones(rows), None, dtype)

    @property
    def sums(self) -> tuple[str, ...] | None:
        return ("ones",)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        sizes = np.bincount(owners, items.counts(), n_sets).astype(np.int64)
        ones = sum_by_owner(items["ones"], owners, n_sets, np.ones(len(owners)))
        return self._of_ones(ones.astype(np.min_scalar_type(sizes.max())), sizes, dtype)

    def _of_ones(self, ones: Array, sizes: Indices | None, dtype: FloatType) -> Items:
        items = Items({"ones": ones}, sizes)
        blocks = [self._with_vectors(items.take(b), dtype) for b in row_blocks(*ones.shape)]
        return Items.stacked(blocks)

    def _with_vectors(self, items: Items, dtype: FloatType) -> Items:
        alpha, beta, ones = self.alpha, self.beta, items["ones"]
        if items.sizes is None:
            if_one, if_zero = ones * np.log1p(1 / alpha), (1 - ones) * np.log1p(1 / beta)
        else:
            if_one, if_zero = np.log1p(ones / alpha), np.log1p(_zeros(items) / beta)
        vectors = if_one - if_zero
        bias = if_zero.sum(axis=1) - self._of_sizes(1, items)
        entries = plain_entries(vectors, bias, dtype, self.gain**2)
        if self.units is not None:
            units = self.units.affine(1, items.counts())[0]
            entries = entries.extended(
                vector=(vectors * units[:, None]).astype(entries["vector"].dtype)
            )
        return items.extended(**entries.columns)

    def _weights(self, entries: Items) -> tuple[Doubles | None, Array | None]:
        """The weights that undo `units` for each size of entry, and each entry's group."""
        if self.units is None:
            return None, None
        distinct, groups = entries.size_groups()
        return np.outer(1 / self.units.affine(1, distinct)[0], np.ones(len(self.used))), groups

    def enrol(self, items: Items) -> Items:
        return with_codes(items, *self._weights(items))

    def log_evidence(self, items: Items) -> Doubles:
        alpha, beta = self.alpha, self.beta
        terms = log_rising(alpha, items["ones"]) + log_rising(beta, _zeros(items))
        return np.asarray((terms - log_rising(alpha + beta, items.counts()[:, None])).sum(axis=1))

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        if queries.common_size() > 1:
            return self._of_sets(queries, entries, dtype)
        ones = queries["ones"].astype(FLOAT32)
        weights, groups = self._weights(entries)
        no_bias = np.zeros((len(ones), 1 if weights is None else len(weights)))
        term = Term(ones, np.sqrt(ones.sum(axis=1)), no_bias, entries, None, weights, groups)
        # Features with one prior add the same number again and again, so their errors pile up.
        return BilinearScores([term], dtype, gain=max(math.sqrt(ones.shape[1]) / 8, 1))

    def _of_sets(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        if len(queries) < _LEAST_QUERIES_A_PRODUCT * queries.common_size():
            return self._by_counts(queries, entries, dtype)

        def block(rows: slice, columns: slice) -> Doubles:
            return self._by_products(queries.take(rows), entries.take(columns))

        def pairs(rows: Indices, columns: Indices) -> Floats:
            scores = self._by_counts(queries, entries, dtype)
            return scores.at(np.column_stack([rows, columns]), silent)

        width = _BLOCK_LOGS // max(queries.common_size() * len(self.alpha), 1)
        block_shape = _BLOCK_QUERIES, min(max(width, 1), _BLOCK_QUERIES)
        return Tiled((len(queries), len(entries)), dtype, block, pairs, block_shape)

    def _by_products(self, queries: Items, entries: Items) -> Doubles:
        """Start from queries of all zeros, and turn those into ones a row at a time."""
        alpha, beta, size = self.alpha, self.beta, queries.common_size()
        ones, zeros = entries["ones"], _zeros(entries)
        scores = np.zeros((len(queries), len(entries))) - self._of_sizes(size, entries)
        for turned in range(size):
            of_zero = np.log1p(zeros / (beta + (size - 1 - turned)))
            gain = np.log1p(ones / (alpha + turned)) - of_zero
            scores += project((queries["ones"] > turned).astype(FLOAT64), gain)
            scores += of_zero.sum(axis=1)
        return scores

    def _by_counts(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        alpha, beta = self.alpha, self.beta
        words = queries.remember("words", lambda: _as_words(queries))
        # The totals are the same for every feature, so they are left to the offsets.
        form = SharedCounts(
            words,
            np.zeros(len(queries)),
            entries.remember("words", lambda: _as_words(entries)),
            np.zeros(len(entries)),
            np.concatenate([alpha, beta])[words.indices],
            1.0,
            np.zeros(1),
        )
        columns = np.ones((len(entries), 2))
        columns[:, 1] = -self._of_sizes(queries.common_size(), entries)
        return Compiled(Rescaled(form, np.zeros((len(queries), 2)), columns), dtype)

    def _of_sizes(self, query_size: int, entries: Items) -> Doubles:
        """The part of each entry's log ratio that depends on the two sizes alone, negated."""
        distinct, groups = entries.size_groups()
        sums = summed_overlaps(self.alpha + self.beta, query_size, distinct.astype(FLOAT64))
        return sums if groups is None else sums[groups]


def above(rows: Array, threshold: float) -> Array:
    # A Python float would be rounded to the type of the rows.
    return np.asarray(rows > np.float64(threshold)).view(np.uint8)


def _zeros(items: Items) -> Array:
    return np.asarray(items.counts()[:, None] - items["ones"])


def _as_words(items: Items) -> Any:
    return as_counts(np.hstack([items["ones"], _zeros(items)]))
