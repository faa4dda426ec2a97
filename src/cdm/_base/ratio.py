"""Measures whose similarity is a log ratio, and can therefore be calibrated."""

from typing import Self

from cdm._base.estimator import FittedScorer, MeasureEstimator
from cdm._base.held_out import calibration_on
from cdm._base.measure import Measure, scoring_copy
from cdm._base.scorer import Kind
from cdm._util.types import Labels, Rows


class Recalibrates(MeasureEstimator[FittedScorer]):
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
        scorer = self._fitted_scorer()
        calibration = calibration_on(scorer.calibrated(None), X, y, verbose)
        measure = scoring_copy(self)
        measure._use_record(measure._fitted_scorer().calibrated(calibration))
        return measure


class RatioMeasure(Recalibrates[FittedScorer]):
    """A measure of the log evidence for one class over two."""

    p_same = Measure._p_same_of_ratios
    distance = Measure._distance_of_ratios

    def _score_kind(self) -> Kind:
        return "ratio"
