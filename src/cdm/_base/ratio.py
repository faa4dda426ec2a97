"""Measures whose similarity is a log ratio, and can therefore be calibrated."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from cdm._base.measure import Measure
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Affine, Scores
from cdm._heldout.calibrator import Calibration, HeldOut, fit_calibration
from cdm._heldout.sampler import class_samples, row_keys
from cdm._util.progress import Advance, progress
from cdm._util.types import FLOAT64, Doubles, Floats, FloatType, Indices, Labels, Rows
from cdm._util.validation import class_codes, log_odds

# With fewer, a calibration is often worse than none.
_FEW_CLASSES = 10


class RatioMeasure(Measure):
    """A measure of the log evidence for one class over two.

    A subclass gives `_log_ratios`, and the calibration is applied after them. One that can fold
    the calibration into its form overrides `_scores` and `_set_calibration` instead.
    """

    _calibration: Calibration | None = None

    @property
    def _gives_ratios(self) -> bool:
        return True

    @abstractmethod
    def _log_ratios(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        """As `_scores`, before calibration."""

    def _set_calibration(self, calibration: Calibration | None) -> None:
        self._calibration = calibration

    def _row_keys(self, rows: Rows) -> Doubles:
        """A number for each checked row that depends on its content alone, to sample rows by."""
        return row_keys(rows, np.zeros(rows.shape[1]), np.ones(rows.shape[1]))

    def _scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        scores = self._log_ratios(queries, entries, dtype)
        if self._calibration is None:
            return scores
        calibration, size = self._calibration, queries.common_size()
        distinct, groups = entries.size_groups()
        maps = np.column_stack(calibration.affine(size, distinct))
        columns = maps.repeat(len(entries), axis=0) if groups is None else maps[groups]
        return Affine(scores, None, columns)

    def p_same(
        self,
        X: Rows,
        Y: Rows | None = None,
        *,
        pairs: Any = None,
        prior: float = 0.5,
        verbose: bool = False,
    ) -> Floats:
        """The probability that two items are of the same class. Shapes as `similarity`.

        ``prior`` is that probability before looking at them: the share of your comparisons
        that you expect to be matches.
        """
        offset = log_odds(prior)
        return sinks.to_probability(self.similarity(X, Y, pairs=pairs, verbose=verbose), 1, offset)

    def distance(
        self,
        X: Rows,
        Y: Rows | None = None,
        *,
        pairs: Any = None,
        prior: float = 0.5,
        verbose: bool = False,
    ) -> Floats:
        """The probability of different classes, ``1 - p_same``, accurate also when it is tiny.

        It rounds to 1 for most unrelated items, so rank by `similarity`.
        """
        offset = -log_odds(prior)
        return sinks.to_probability(self.similarity(X, Y, pairs=pairs, verbose=verbose), -1, offset)

    def recalibrate(self, X: Rows, y: Labels, *, verbose: bool = False) -> Self:
        """Return a copy whose scores are calibrated on these labelled rows.

        Only the scale and the offset change, so single rows rank as before. Use classes that
        the measure was not fitted on, recorded as the ones it will meet. Sets are calibrated up
        to the sizes that the classes can fill; a bounded sample of the rows is used.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,)
            At least two classes, one of them with two rows or more. Under ten gives a warning.
        verbose : bool
            Show a progress bar.
        """
        self._check_fitted()
        rows = self._check_rows(X, "X")
        codes = class_codes(y, rows.shape[0])[1]
        measure = self._scoring_copy()
        measure._set_calibration(None)
        parts = class_samples(codes, self._row_keys(rows)) if len(codes) else []

        def held_out(advance: Advance) -> Iterator[HeldOut]:
            for part in parts:
                yield measure._held_out(rows[part.rows], part.codes)
                advance(1)

        with progress(verbose, "calibrating", len(parts), "sample") as advance:
            measure._set_calibration(fit_calibration(held_out(advance), sets=self._pools))
        if (n_classes := int(codes.max()) + 1) < _FEW_CLASSES:
            warnings.warn(
                f"y has only {n_classes} classes, so the calibration is rough and may be worse "
                "than the one it replaces. Use twenty classes or more.",
                stacklevel=2,
            )
        return measure

    def _held_out(self, rows: Rows, codes: Indices) -> HeldOut:
        """For calibration: checked rows of classes that this uncalibrated measure has not seen."""
        items = self._encode(rows, FLOAT64)

        def sets(members: Indices, owners: Indices) -> Items:
            chosen, n_sets = items.take(members), int(owners[-1]) + 1
            return chosen if n_sets == len(members) else self._pool(chosen, owners, n_sets, FLOAT64)

        def score(rows_a: Indices, sets_a: Indices, rows_b: Indices, sets_b: Indices) -> Floats:
            return sinks.matrix(self._scores(sets(rows_a, sets_a), sets(rows_b, sets_b), FLOAT64))

        return HeldOut(codes, score)
