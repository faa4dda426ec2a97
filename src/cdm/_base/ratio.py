"""Measures whose similarity is a log ratio, and can therefore be calibrated."""

from dataclasses import replace
from typing import Literal, Self

from cdm._base.estimator import FittedScorer, MeasureEstimator
from cdm._base.held_out import calibration_on
from cdm._base.measure import Measure, scoring_copy
from cdm._base.scorer import Kind
from cdm._base.usual_rows import UsualRows
from cdm._util.labels import match_share
from cdm._util.types import Labels, Rows
from cdm._util.unlabelled import on_labelled_rows


class Recalibrates(MeasureEstimator[FittedScorer]):
    @on_labelled_rows
    def recalibrate(
        self,
        X: Rows,
        y: Labels,
        *,
        method: Literal["affine", "curve"] = "curve",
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
            At least two classes, one of them with two rows or more. The fewer the classes, the
            less the copy claims. Their share of matches becomes its ``prior_``.
        method : "curve" or "affine"
            A curve that also holds where matches are rare, or only a scale and an offset.
        verbose : bool
            Show a progress bar.
        """
        scorer = self._fitted_scorer()
        calibration, suspects = calibration_on(scorer.calibrated(None), X, y, method, verbose)
        measure, (rows, codes) = scoring_copy(self), suspects.without(scorer.check(X, "X"))
        # The new rows may be of another domain, which is now the usual one.
        usual, prior = scorer.usual and UsualRows.of(rows, codes), match_share(codes)
        measure._use_record(
            replace(measure._fitted_scorer(), calibration=calibration, usual=usual, prior=prior)
        )
        measure.suspects_ = suspects.rows
        return measure


class RatioMeasure(Recalibrates[FittedScorer]):
    """A measure of the log evidence for one class over two."""

    p_same = Measure._p_same_of_ratios
    distance = Measure._distance_of_ratios

    def _score_kind(self) -> Kind:
        return "ratio"
