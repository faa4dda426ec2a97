"""Measures whose similarity is a log ratio, and can therefore be calibrated."""

from dataclasses import replace
from typing import Literal, Self

from cdm._base.estimator import FittedScorer, MeasureEstimator
from cdm._base.held_out import calibration_on
from cdm._base.measure import Measure, scoring_copy
from cdm._base.scorer import Kind
from cdm._base.usual_rows import UsualRows
from cdm._util.types import Labels, Rows


class Recalibrates(MeasureEstimator[FittedScorer]):
    def recalibrate(
        self,
        X: Rows,
        y: Labels,
        *,
        method: Literal["affine", "curve"] = "affine",
        verbose: bool = False,
    ) -> Self:
        """Return a copy whose scores are calibrated on these labelled rows.

        The new map is increasing, so single rows rank as before. Use classes that
        the measure was not fitted on, recorded as the ones it will meet. Sets are calibrated up
        to the sizes that the classes can fill; a bounded sample of the rows is used. Suspect rows
        are left out with a warning, and the copy lists them in ``suspects_``.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,)
            At least two classes, one of them with two rows or more. Under ten gives a warning.
        method : "affine" or "curve"
            A scale and an offset, or a curve that also holds where matches are rare.
        verbose : bool
            Show a progress bar.
        """
        scorer = self._fitted_scorer()
        calibration, suspects = calibration_on(scorer.calibrated(None), X, y, method, verbose)
        measure = scoring_copy(self)
        # The new rows may be of another domain, which is now the usual one.
        usual = scorer.usual and UsualRows.of(*suspects.without(scorer.check(X, "X")))
        measure._use_record(replace(measure._fitted_scorer(), calibration=calibration, usual=usual))
        measure.suspects_ = suspects.rows
        return measure


class RatioMeasure(Recalibrates[FittedScorer]):
    """A measure of the log evidence for one class over two."""

    p_same = Measure._p_same_of_ratios
    distance = Measure._distance_of_ratios

    def _score_kind(self) -> Kind:
        return "ratio"
