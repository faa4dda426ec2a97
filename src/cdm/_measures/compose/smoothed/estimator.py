"""A measure that re-ranks a collection by its unlabelled rows."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from cdm._base.held_out import offered
from cdm._base.measure import Measure, checked_measure, is_frozen, scorer_of
from cdm._base.parts import fitted_copy, settled
from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._base.suspects import quiet_about_suspects
from cdm._base.wrapper import MeasureWrapper
from cdm._heldout.calibrator import HeldOut, fit_calibration
from cdm._heldout.sampler import Sampler
from cdm._measures.compose.smoothed.scorer import SmoothedScorer, Strength
from cdm._util.columns import names_optional
from cdm._util.labels import class_codes
from cdm._util.types import Indices, Labels, Rows
from cdm._util.unlabelled import labelled_rows, only
from cdm._util.validation import take_rows

_MOST_FOLDS = 2


class Smoothed(MeasureWrapper[SmoothedScorer], RatioMeasure[SmoothedScorer]):
    """Pull each row towards its neighbours in a pool of unlabelled rows, and then compare.

    This is re-ranking for a collection: it helps when the pool holds several rows of each class
    that is being compared. **With a pool of other classes it harms**, and can double the errors.
    It also hardly improves the top match, and does little for classes of one or two rows.

    It needs no `fit` if ``measure`` is fitted, and its probabilities are then rough. `fit`
    calibrates it on held-out classes, smoothed among themselves. A set scores as its best row.

    Parameters
    ----------
    measure : a ratio measure
        Of dense rows that can be averaged, such as embeddings. Its ratios also tell how large the
        pool's classes are, which sets the strength of the pull.
    pool : array-like of shape (m, n_features)
        Usually the collection itself. A row that is in the pool takes that row's smoothed value.
        The pool is encoded once, so pass a new array rather than changing this one in place.

    Attributes
    ----------
    measure_
        The copy that `fit` made. A `sklearn.frozen.FrozenEstimator` is kept as it is.
    n_neighbors_ : int
    strength_ : float
        How many neighbours pull a row, and their share of its smoothed value.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat(np.arange(30), 10)
    >>> X = rng.normal(size=(30, 24))[y] + rng.normal(size=(300, 24))
    >>> plain = cdm.GaussianCDM.from_params(np.zeros(24), np.eye(24), np.eye(24))
    >>> cdm.Smoothed(plain, X).score(X, y) > plain.score(X, y)
    True
    """

    # The record is a cache, which serves while the measure and this pool stay the same.
    _encoded_from: Rows = None

    def __init__(self, measure: Measure, pool: Rows) -> None:
        self.measure = measure
        self.pool = pool

    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Fit a copy of the measure. With labels of four classes or more, also calibrate."""
        checked_measure(self.measure)
        measure = fitted_copy(self.measure, X, y)
        scorer = self._scorer_around(scorer_of(measure))
        if (kept := labelled_rows(X, y)) is not None:
            X, y = only(kept, X, y) if len(kept) else (X, None)
        if y is not None:
            rows = scorer.check(X, "X")
            codes = class_codes(y, rows.shape[0])[1]
            if held_out := list(_held_out(measure, scorer, X, rows, codes)):
                scorer = scorer.calibrated(
                    fit_calibration(held_out, sets=False, curve_for=int(codes.max()) + 1)
                )
        self.measure_ = measure
        self._use_record(scorer)
        return self

    @property
    def n_neighbors_(self) -> int:
        return self._fitted_record().strength.neighbours

    @property
    def strength_(self) -> float:
        return self._fitted_record().strength.pull

    def _fitted_record(self) -> SmoothedScorer:
        inner, last = self._inner._fitted_scorer(), self._fit_record
        if not (last and self._encoded_from is self.pool and last.inner.same_as(inner)):
            self._use_record(last := self._scorer_around(inner))
        return last

    def _use_record(self, record: SmoothedScorer) -> None:
        self._fit_record, self._encoded_from = record, self.pool

    def _scorer_around(self, inner: Scorer) -> SmoothedScorer:
        if inner.kind != "ratio":
            raise TypeError(
                f"measure must give log ratios, which this {inner.columns.owner} does not."
            )
        with names_optional():  # A frame comes back from a file as an array.
            scorer = SmoothedScorer.over(
                inner, inner.columns.matrix(self.pool, "pool"), type(self).__name__
            )
        return scorer.matched()


def _held_out(
    measure: Any, whole: SmoothedScorer, X: Rows, rows: Rows, codes: Indices
) -> Iterator[HeldOut]:
    for fold in Sampler(codes, whole.keys(rows)).folds()[:_MOST_FOLDS]:
        inner, kept = whole.inner, np.flatnonzero(fold.kept(codes)[codes])
        if not is_frozen(measure):
            with quiet_about_suspects(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "y has too few classes")
                inner = scorer_of(settled(measure).fit(take_rows(X, kept), codes[kept]))
        own = rows[fold.rows]
        # Classes that are smaller than the pool's cannot be pulled as hard.
        size = float(np.median(np.bincount(fold.codes)[fold.codes]))
        strength = min(whole.strength, Strength.for_classes_of(size), key=lambda own: own.pull)
        yield offered(SmoothedScorer.over(inner, own, "Smoothed", strength), own, fold.codes)
