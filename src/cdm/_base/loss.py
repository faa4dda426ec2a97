"""Measures whose similarity is minus an expected loss (Minka, sections 1 and 2)."""

from sklearn.utils.metaestimators import available_if

from cdm._base.estimator import FittedScorer, MeasureEstimator
from cdm._base.measure import Measure
from cdm._base.scorer import Kind


class LossMeasure(MeasureEstimator[FittedScorer]):
    """It has `p_same` only if a subclass says that the loss is the chance of different classes."""

    p_same = available_if(lambda self: self._score_kind() == "probability")(
        Measure._p_same_of_losses
    )
    distance = Measure._loss

    def _score_kind(self) -> Kind:
        return "loss"
