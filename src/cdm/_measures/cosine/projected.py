"""The cosine of dense rows in learnt directions."""

from cdm._core.rows.steps import Chain, Joined, Step
from cdm._engine.steps import constant, projected, scaled
from cdm._measures.cosine.scorer import CosineScorer
from cdm._util.types import Doubles


class ProjectedCosineScorer(CosineScorer):
    """A constant 1 is appended, so that rows of few columns keep their distance from the mean."""

    directions: Doubles | None
    """``(k, d)``; None keeps the columns."""

    def feature_step(self) -> Step:
        step = scaled(self.mean, self.factors, 1e100)
        turned = step if self.directions is None else Chain(step, projected(self.directions))
        return Joined(turned, constant(1))
