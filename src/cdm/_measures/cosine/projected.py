"""The cosine of dense rows in learnt directions."""

import numpy as np

from cdm._engine.projection import centred, project
from cdm._measures.cosine.scorer import CosineScorer
from cdm._util.types import Array, Doubles


class ProjectedCosineScorer(CosineScorer):
    """A constant 1 is appended, so that rows of few columns keep their distance from the mean."""

    directions: Doubles | None
    """``(k, d)``; None keeps the columns."""

    def features(self, rows: Array) -> Doubles:
        scaled = np.nan_to_num(centred(rows, self.mean) * self.factors).clip(-1e100, 1e100)
        vectors = scaled if self.directions is None else project(scaled, self.directions)
        return np.column_stack([vectors, np.ones(len(rows))])
