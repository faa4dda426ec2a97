"""From any system's scores, or from several systems', to log ratios."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from cdm._calibration.calibration import Curve
from cdm._calibration.curve import fit_curve
from cdm._calibration.fusion import fit_weights
from cdm._calibration.line import fit_line, warn_if_useless
from cdm._calibration.roc import ScoreCounts
from cdm._calibration.trials import Trials
from cdm._util.types import Doubles, Mask

_MOST_TRIALS_TO_FUSE = 100_000


@dataclass(frozen=True)
class ScoreMap:
    """``clip(curve(scores @ weights + offset), *bounds)``"""

    weights: Doubles
    offset: float
    curve: Curve | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, scores: Doubles) -> Doubles:
        ratios = _weighted(scores, self.weights) + self.offset
        return np.clip(self.curve(ratios) if self.curve else ratios, *self.bounds)


def _weighted(scores: Doubles, weights: Doubles) -> Doubles:
    """Column by column, so that equal trials get equal sums."""
    return np.asarray(
        sum(column * weight for column, weight in zip(scores.T, weights, strict=True))
    )


def fit_map(given: Doubles, same: Mask, method: str, bound: bool) -> ScoreMap:
    """For ``(trials, systems)`` scores. Only those of a lone system may be infinite."""
    finite = given[np.isfinite(given)]
    scores = given.clip(finite.min() - 1, finite.max() + 1) if finite.size else np.sign(given)
    weights = _direction(scores[:, 0], same) if scores.shape[1] == 1 else _fusion(scores, same)
    line = fit_line(trials := Trials.listed(same, _weighted(scores, weights)))
    warn_if_useless(line)
    found = ScoreMap(line.scale * weights, line.offset)
    if method == "curve":
        found = replace(found, curve=fit_curve(trials, line, trials.n_independent))
    elif method == "pav":
        found = replace(
            found, curve=_pooled_violators(ScoreCounts.from_trials(same, found(scores)))
        )
    if not np.ptp(scores, axis=0).any():
        found = replace(found, bounds=(0.0, 0.0))
    return (
        replace(found, bounds=ScoreCounts.from_trials(same, found(scores)).elub())
        if bound
        else found
    )


def _direction(scores: Doubles, same: Mask) -> Doubles:
    rising = scipy.stats.rankdata(scores)[same].mean() >= (len(scores) + 1) / 2
    return np.array([1.0 if rising else -1.0])


def _fusion(scores: Doubles, same: Mask) -> Doubles:
    kinds = [np.flatnonzero(kind) for kind in (same, ~same)]
    rng = np.random.default_rng(0)
    chosen = np.concatenate([rng.permutation(kind)[:_MOST_TRIALS_TO_FUSE] for kind in kinds])
    return fit_weights(scores[chosen], same[chosen])[0]


def _pooled_violators(counts: ScoreCounts) -> Curve:
    """The best steps that never fall, joined by ramps.

    An imagined match at the lowest score, and a stranger at the highest, keep the ends finite.
    """
    same, different = counts.same.copy(), counts.different.copy()
    same[0] += 1
    different[-1] += 1
    fit = scipy.optimize.isotonic_regression(same / (same + different), weights=same + different)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    values = scipy.special.logit(fit.x[ends]) - np.log(same.sum() / different.sum())
    slopes = np.r_[0, np.diff(values) / np.diff(counts.scores[ends]), 0]
    return Curve(counts.scores[ends], values, slopes)
