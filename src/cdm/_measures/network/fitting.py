"""Learning a map to features, and a Gaussian model of them, from a bounded sample."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from cdm._heldout.sampler import Sampler
from cdm._measures.gaussian.estimate import estimate_covariances
from cdm._measures.gaussian.scorer import GaussianScorer
from cdm._measures.gaussian.shrinkage import Shrinkage, shrunk_model
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.gaussian.statistics import class_statistics
from cdm._measures.network.maps import Kernel, Network, Ranks
from cdm._measures.network.scorer import MappedScorer
from cdm._measures.network.training import trained_network
from cdm._util.columns import Columns
from cdm._util.progress import Advance
from cdm._util.types import Array, Indices

FeatureKind: TypeAlias = Literal["network", "ranks", "kernel"]

# The most classes and rows that the final model, and a fold's, learns from.
_FINAL_SAMPLE, _FOLD_SAMPLE = (5000, 30_000), (1500, 15_000)
_ROWS_FOR_A_COVARIANCE = 6000
_LEAST_STEPS, _MOST_STEPS, _MOST_FOLD_STEPS = 120, 1200, 400
_SHRINKAGE = {
    "network": Shrinkage(0.6, 0.6),
    "kernel": Shrinkage(0.3, 0.5),
    "ranks": Shrinkage(0.5, 0.5),
}


def plain_gaussian(
    rows: Array, codes: Indices, shrinkage: Shrinkage, length_norm: bool, level: float | None
) -> GaussianScorer:
    """With no search and no EM. ``level`` sets the mean of psi, so that folds score alike."""
    statistics = class_statistics(rows, codes, int(codes.max()) + 1)
    shrinkage = replace(shrinkage, within=max(shrinkage.within, 1e-7))
    if not statistics.varying.any():  # A dead map gives no evidence.
        return plain_gaussian(
            np.c_[rows[:, 1:], np.arange(len(rows)) % 2], codes, shrinkage, False, 0
        )
    model = shrunk_model(estimate_covariances(statistics, "moments")[0], shrinkage, None)
    if level is not None and model.psi.any():
        model = replace(model, psi=model.psi * (level / model.psi.mean()))
    columns = Columns("GaussianCDM", rows.shape[1])
    return GaussianScorer(GaussianSpace(model, length_norm), columns=columns)


@dataclass(frozen=True)
class Learner:
    kind: FeatureKind
    rows: Array
    sampler: Sampler
    columns: Columns
    seed: int
    advance: Advance
    like: GaussianScorer | None = None
    """Whose settings a model of ranks takes."""

    def __call__(self, excluded: Indices | None = None) -> MappedScorer:
        """Without these classes, and then from fewer rows and steps."""
        chosen, sizes = self.sampler.draw(
            *(_FINAL_SAMPLE if excluded is None else _FOLD_SAMPLE), excluded
        )
        rows, codes = self.rows[chosen], np.arange(len(sizes)).repeat(sizes)
        features = self._features(
            rows, codes, _MOST_STEPS if excluded is None else _MOST_FOLD_STEPS
        )
        if excluded is not None or self.kind != "ranks":
            chosen, sizes = self.sampler.draw(
                _ROWS_FOR_A_COVARIANCE // 3, _ROWS_FOR_A_COVARIANCE, excluded
            )
            rows, codes = self.rows[chosen], np.arange(len(sizes)).repeat(sizes)
        if self.like and self.kind == "ranks":
            settings = (
                replace(self.like.origin.shrinkage, standardise=False),
                bool(self.like.space.length_norm),
            )
            inner = plain_gaussian(features(rows), codes, *settings, None)
        else:
            inner = plain_gaussian(features(rows), codes, _SHRINKAGE[self.kind], True, 1)
        self.advance(1)
        return MappedScorer(features, inner, columns=self.columns)

    def _features(self, rows: Array, codes: Indices, most_steps: int) -> Network | Ranks | Kernel:
        if self.kind == "ranks":
            return Ranks.of(rows, codes)
        if self.kind == "kernel":
            return Kernel.of(rows, codes, self.seed)
        # New classes gain from more steps only if there are many classes to learn from.
        n_steps = int(np.clip(min(len(rows) / 10, 1.5 * codes.max()), _LEAST_STEPS, most_steps))
        return trained_network(rows, np.bincount(codes), n_steps, self.seed, self.advance)
