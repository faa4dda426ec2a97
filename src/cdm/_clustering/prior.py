"""The share of pairs that match, and from it the mean similarity at which merging stops."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cdm._clustering.similarities import Similarities
from cdm._util.types import Doubles

_LEVELS = np.linspace(-6, 60, 1321)
# One pair must outweigh all of the prior odds. Two clusters hold more evidence than a pair does,
# though far less than independent pairs would, and need only this share.
_SHARE_FOR_CLUSTERS = 2 / 3
# Where matches score far above the odds, as near copies do, the threshold follows up to here.
# A line is overconfident in that tail, and a curve is not.
_HIGHEST_SHARE, _HIGHEST_SHARE_UNDER_A_CURVE = 1.25, 0.9
_SHARE_FOR_MATCHES = 0.82
# Clusters are distinct if their mean falls this far short of a match: in nats, and as a share of
# what a match falls short of a row with itself.
_SLACK, _SLACK_SHARE = 0.5, 0.6


@dataclass(frozen=True)
class Prior:
    log_odds: float
    """Against a pair that the constraints allow."""
    match: float
    """The similarity of a typical match."""
    threshold: float

    @property
    def share(self) -> float:
        return float(expit(-self.log_odds))


def estimated_prior(similarities: Similarities, log_odds: float | None, curved: bool) -> Prior:
    """By EM over the scores of the pairs, unless the odds are given."""
    counts, with_itself = _histogram(similarities)
    against = 0.0 if log_odds is None else log_odds
    for _ in range(200 if log_odds is None else 0):
        matches = counts[1:] @ expit(_LEVELS[1:] - against)
        against = float(np.log((counts.sum() - matches + 1) / (matches + 1)))
    weights = counts * expit(_LEVELS - _SHARE_FOR_MATCHES * against) * (_LEVELS[0] < _LEVELS)
    match, noise = _median(_LEVELS, weights), _median(with_itself - _LEVELS, weights)
    odds = np.exp(np.minimum(similarities.nearest_scores - against, 30)).sum(axis=1)
    share = _SHARE_FOR_CLUSTERS + (1 - _SHARE_FOR_CLUSTERS) * np.mean(1 / (1 + odds))
    highest = _HIGHEST_SHARE_UNDER_A_CURVE if curved else _HIGHEST_SHARE
    raised = min(match - _SLACK - _SLACK_SHARE * noise, highest * against)
    # An estimate from one class alone would otherwise merge whatever else there is.
    least = 0.0 if log_odds is None else -np.inf
    return Prior(against, match, float(max(share * against, raised, least)))


def _histogram(similarities: Similarities) -> tuple[Doubles, Doubles]:
    """The pairs at each level, and the mean of what their rows score with themselves."""
    counts, sums = np.zeros((2, len(_LEVELS)))
    constraints, diagonal = similarities.constraints, similarities.diagonal
    for first, second, scores, weight in similarities.survey():
        counted = first != second
        if constraints.exist:
            counted &= ~constraints.forbids(first, second)
        counts[0] += weight / 2 * np.count_nonzero(counted & (scores <= _LEVELS[0]))
        counted &= scores > _LEVELS[0]
        steps = (scores[counted].clip(max=_LEVELS[-1]) - _LEVELS[0]) / (_LEVELS[1] - _LEVELS[0])
        levels = steps.round().astype(np.int64)
        own = sum(
            np.broadcast_to(diagonal[rows], counted.shape)[counted] for rows in (first, second)
        )
        counts += weight / 2 * np.bincount(levels, minlength=len(_LEVELS))
        sums += weight / 4 * np.bincount(levels, own, len(_LEVELS))
    return counts, sums / np.maximum(counts, 1e-300)


def _median(values: Doubles, weights: Doubles) -> float:
    order = np.argsort(values)
    return float(
        values[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2 * (1 - 1e-12))]]
    )
