"""The evidence ratio of binary vectors under Beta priors.

Against a set of m rows with l ones, a single row x scores the sum over features of::

    x log(1 + l / alpha) + (1 - x) log(1 + (m - l) / beta) - log(1 + m / (alpha + beta))

which is bilinear. Items have the columns of bilinear entries, already calibrated, and ``ones``.
Many queries of n rows each take n such products. Other sets score as counts do, with the ones and
the zeros of a feature as two words.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.held_out import CalibrateSetting
from cdm._core.forms.counts import SharedCounts, summed_overlaps
from cdm._core.forms.rescaled import Rescaled
from cdm._engine.bilinear import BilinearScores, Term, plain_entries, with_codes
from cdm._engine.blocks import row_blocks
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.projection import project
from cdm._engine.scores import Compiled, Scores, Tiled
from cdm._heldout.sampler import row_keys
from cdm._measures.conjugate.bernoulli.fitting import fit_beta
from cdm._measures.conjugate.estimator import (
    ConjugateMeasure,
    check_parameters,
    log_rising,
)
from cdm._measures.conjugate.multinomial.estimator import as_counts
from cdm._util.progress import silent
from cdm._util.saveable import saved_as
from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, Floats, FloatType, Indices, Mask, Rows
from cdm._util.validation import check_number

# A product costs two logs a feature of an entry, and counts cost about as much for each query.
_LEAST_QUERIES_A_PRODUCT = 2
_BLOCK_QUERIES = 1024
_BLOCK_LOGS = 2**21


@saved_as("BetaPrior")
@dataclass(frozen=True)
class BetaPrior:
    threshold: float
    columns: Indices
    """Those that the model reads. Alpha and beta have a value for each."""
    alpha: Doubles
    beta: Doubles

    def ones(self, rows: Array) -> Array:
        return _above(rows, self.threshold).take(self.columns, axis=1)


@saved_as("BernoulliCDM")
class BernoulliCDM(ConjugateMeasure):
    """Compare binary vectors by Beta priors learnt on other classes.

    Each class has its own probability of a one in each feature, drawn from Beta(`alpha_`,
    `beta_`), and features are independent. Agreeing on a rare value counts for more than agreeing
    on a common one, and a feature in which classes do not differ counts for nothing. Rows are
    dense; for sparse sets of words use `MultinomialCDM`.

    Parameters
    ----------
    binarize : float
        Values above it are ones, and all others zeros.
    calibrate : "auto" or bool
        Fit a scale and an offset of the scores on held-out classes. With too few classes,
        "auto" warns and True is an error.
    verbose : bool
        Show a progress bar while fitting.

    Attributes
    ----------
    columns_ : ndarray of int
        The columns that varied in training. The others are ignored.
    alpha_, beta_ : ndarray of shape (len(columns_),)
        The prior's imagined ones and zeros.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> chances, y = rng.beta(0.2, 0.3, size=(60, 64)), np.repeat(np.arange(60), 5)
    >>> X = rng.random((300, 64)) < chances[y]
    >>> measure = cdm.BernoulliCDM().fit(X[:250], y[:250])
    >>> measure.p_same(X[[250]], X[[251, 255]]).round(1)  # classes that it never saw
    array([[1., 0.]])
    """

    _prior: BetaPrior

    def __init__(
        self, *, binarize: float = 0.0, calibrate: CalibrateSetting = "auto", verbose: bool = False
    ) -> None:
        super().__init__(calibrate=calibrate, verbose=verbose)
        self.binarize = binarize

    @classmethod
    def from_params(cls, alpha: ArrayLike, beta: ArrayLike) -> Self:
        """The exact, uncalibrated measure of a known prior, ready to use.

        Parameters
        ----------
        alpha, beta : array-like of shape (n_features,)
            Positive. One of them may be a number.

        Examples
        --------
        >>> measure = cdm.BernoulliCDM.from_params([1], [9])
        >>> np.exp(measure.similarity([[1], [0]])).round(2)  # a shared one says more
        array([[1.82, 0.91],
               [0.91, 1.01]])
        """
        ones, zeros = check_parameters(alpha=alpha, beta=beta)
        return cls._from_prior(BetaPrior(0.0, np.arange(len(ones)), ones, zeros), len(ones))

    @property
    def columns_(self) -> Indices:
        return np.array(self._fitted_prior().columns)

    @property
    def alpha_(self) -> Doubles:
        return np.array(self._fitted_prior().alpha)

    @property
    def beta_(self) -> Doubles:
        return np.array(self._fitted_prior().beta)

    def _learner(self, rows: Rows, codes: Indices) -> Callable[[Mask], BetaPrior]:
        threshold, sizes = check_number(self.binarize, "binarize"), np.bincount(codes)
        ones = np.zeros((len(sizes), rows.shape[1]))
        for block in row_blocks(*rows.shape):
            present, local = np.unique(codes[block], return_inverse=True)
            bits = _above(rows[block], threshold)
            ones[present] += sum_by_owner(bits, local, len(present), np.ones(len(local)))

        def varying(kept: Mask | slice) -> Indices:
            totals = ones[kept].sum(axis=0)
            return np.flatnonzero((totals > 0) & (totals < sizes[kept].sum()))

        def learn(kept: Mask) -> BetaPrior:
            columns = varying(kept)
            return BetaPrior(threshold, columns, *fit_beta(ones[kept][:, columns], sizes[kept]))

        if not len(varying(slice(None))):
            warnings.warn(
                f"Every row of X is the same once values above binarize={threshold} are ones, so "
                "every score will be 0. Pass features that vary, or a threshold in their range.",
                UserWarning,
                stacklevel=3,
            )
        return learn

    def _row_keys(self, rows: Rows) -> Doubles:
        ones = self._prior.ones(rows)
        return row_keys(ones, np.zeros(ones.shape[1]), np.ones(ones.shape[1]))

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self._of_ones(self._prior.ones(rows), None, dtype)

    def _pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        sizes = np.bincount(owners, items.counts(), n_sets).astype(np.int64)
        ones = sum_by_owner(items["ones"], owners, n_sets, np.ones(len(owners)))
        return self._of_ones(ones.astype(np.min_scalar_type(sizes.max())), sizes, dtype)

    def _of_ones(self, ones: Array, sizes: Indices | None, dtype: FloatType) -> Items:
        items = Items({"ones": ones}, sizes)
        blocks = [self._with_vectors(items.take(b), dtype) for b in row_blocks(*ones.shape)]
        return Items.stacked(blocks)

    def _with_vectors(self, items: Items, dtype: FloatType) -> Items:
        alpha, beta, ones = self._prior.alpha, self._prior.beta, items["ones"]
        if items.sizes is None:
            if_one, if_zero = ones * np.log1p(1 / alpha), (1 - ones) * np.log1p(1 / beta)
        else:
            if_one, if_zero = np.log1p(ones / alpha), np.log1p(_zeros(items) / beta)
        vectors = if_one - if_zero
        bias = if_zero.sum(axis=1) - self._of_sizes(1, items)
        if self._calibration is not None:
            scale, offset = self._calibration.affine(1, items.counts())
            vectors, bias = vectors * scale[:, None], bias * scale + offset
        return items.extended(**plain_entries(vectors, bias, dtype).columns)

    def _enrol(self, items: Items) -> Items:
        return with_codes(items)

    def _log_evidence(self, items: Items) -> Doubles:
        alpha, beta = self._prior.alpha, self._prior.beta
        terms = log_rising(alpha, items["ones"]) + log_rising(beta, _zeros(items))
        return np.asarray((terms - log_rising(alpha + beta, items.counts()[:, None])).sum(axis=1))

    def _scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        if queries.common_size() > 1:
            return super()._scores(queries, entries, dtype)
        ones = queries["ones"].astype(FLOAT32)
        term = Term(ones, np.sqrt(ones.sum(axis=1)), np.zeros((len(ones), 1)), entries)
        # Features with one prior add the same number again and again, so their errors pile up.
        return BilinearScores([term], dtype, gain=max(math.sqrt(ones.shape[1]) / 8, 1))

    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        if len(queries) < _LEAST_QUERIES_A_PRODUCT * queries.common_size():
            return self._by_counts(queries, entries, dtype)

        def block(rows: slice, columns: slice) -> Doubles:
            return self._by_products(queries.take(rows), entries.take(columns))

        def pairs(rows: Indices, columns: Indices) -> Floats:
            scores = self._by_counts(queries, entries, dtype)
            return scores.at(np.column_stack([rows, columns]), silent)

        width = _BLOCK_LOGS // max(queries.common_size() * len(self._prior.alpha), 1)
        block_shape = _BLOCK_QUERIES, min(max(width, 1), _BLOCK_QUERIES)
        return Tiled((len(queries), len(entries)), dtype, block, pairs, block_shape)

    def _by_products(self, queries: Items, entries: Items) -> Doubles:
        """Start from queries of all zeros, and turn those into ones a row at a time."""
        alpha, beta, size = self._prior.alpha, self._prior.beta, queries.common_size()
        ones, zeros = entries["ones"], _zeros(entries)
        scores = np.zeros((len(queries), len(entries))) - self._of_sizes(size, entries)
        for turned in range(size):
            of_zero = np.log1p(zeros / (beta + (size - 1 - turned)))
            gain = np.log1p(ones / (alpha + turned)) - of_zero
            scores += project((queries["ones"] > turned).astype(FLOAT64), gain)
            scores += of_zero.sum(axis=1)
        return scores

    def _by_counts(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        alpha, beta = self._prior.alpha, self._prior.beta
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
        prior, (distinct, groups) = self._prior, entries.size_groups()
        sums = summed_overlaps(prior.alpha + prior.beta, query_size, distinct.astype(FLOAT64))
        return sums if groups is None else sums[groups]


def _above(rows: Array, threshold: float) -> Array:
    # A Python float would be rounded to the type of the rows.
    return np.asarray(rows > np.float64(threshold)).view(np.uint8)


def _zeros(items: Items) -> Array:
    return np.asarray(items.counts()[:, None] - items["ones"])


def _as_words(items: Items) -> Any:
    return as_counts(np.hstack([items["ones"], _zeros(items)]))
