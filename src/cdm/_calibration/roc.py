"""Detection metrics from counts of trials at each score.

Trials and histograms both reduce to `ScoreCounts`, so tied scores are never told apart. A trial
is accepted as "same" when its score is at or above the threshold.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cdm._util.types import Array, Doubles, Indices, Mask
from cdm._util.validation import check_number, log_odds
from cdm._util.warn import warn

# Log ratios with this many values are all but sure to have a negative one.
_MANY_LEVELS = 20
_ELUB_STEP = 1e-3


@dataclass(frozen=True)
class Costs:
    """An application: how often a trial is "same", and what each kind of error costs."""

    prior: float
    cost_miss: float = 1.0
    cost_false_alarm: float = 1.0

    def __post_init__(self) -> None:
        log_odds(self.prior)
        for name in ("cost_miss", "cost_false_alarm"):
            if not 0 < (cost := check_number(getattr(self, name), name)) < math.inf:
                raise ValueError(f"{name} must be a positive, finite number, not {cost}.")

    @property
    def threshold(self) -> float:
        """The log ratio at which accepting and rejecting cost the same."""
        return math.log(self.cost_false_alarm) - math.log(self.cost_miss) - log_odds(self.prior)

    def normalised(self, miss: Doubles, false_alarm: Doubles) -> Doubles:
        """The cost of these error rates over that of the better fixed answer."""
        # In logs, so that a rate of zero costs nothing however lopsided the application.
        with np.errstate(divide="ignore", over="ignore"):
            of_misses = np.exp(np.log(miss) + max(-self.threshold, 0))
            of_false_alarms = np.exp(np.log(false_alarm) + max(self.threshold, 0))
        return np.asarray(of_misses + of_false_alarms)


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """How many trials of each kind have each score. Empty bins are allowed."""

    scores: Doubles  # (m,) natural-log ratios, ascending and distinct; the ends may be infinite
    same: Indices  # (m,) trials of one class
    different: Indices  # (m,) trials of two classes

    def __post_init__(self) -> None:
        for kind, counts in [("same", self.same), ("different", self.different)]:
            if not counts.any():
                raise ValueError(
                    f"There is no {kind}-class trial. Error rates need both kinds: "
                    "include pairs of one class and pairs of two."
                )

    @classmethod
    def from_trials(cls, same: ArrayLike, scores: ArrayLike) -> Self:
        """Check a user's labels and scores, and count them."""
        is_same, values = check_trials(same, scores)
        # Sorting values is several times quicker than an argsort that carries the labels along.
        distinct, totals = np.unique(values, return_counts=True)
        of_same, counts = np.unique(values[is_same], return_counts=True)
        same_counts = np.zeros_like(totals)
        same_counts[np.searchsorted(distinct, of_same)] = counts
        return cls(distinct.astype(np.float64, copy=False), same_counts, totals - same_counts)

    @classmethod
    def from_similarities(cls, same: ArrayLike, scores: ArrayLike) -> Self:
        """`from_trials`, with a warning if the scores seem to be distances."""
        counts = cls.from_trials(same, scores)
        n_same, n_different = counts.same.sum(), counts.different.sum()
        above = counts.same @ (counts.different.cumsum() - counts.different / 2) / n_same
        # Four standard errors of the area under the ROC curve, for scores that say nothing.
        if above / n_different < 0.45 - 4 * math.sqrt((1 / n_same + 1 / n_different) / 12):
            warn(
                "These scores fall with likeness, as distances do, but higher is read as more "
                "alike. Pass -scores."
            )
        return counts

    @classmethod
    def from_log_ratios(cls, same: ArrayLike, scores: ArrayLike) -> Self:
        """`from_trials`, for a caller that judges calibration and not just order."""
        counts = cls.from_similarities(same, scores)
        levels = counts.scores
        if len(levels) >= _MANY_LEVELS and levels[0] >= 0 and levels[-1] <= 1:
            warn(
                "All scores lie between 0 and 1, as probabilities do, but they are read as log "
                "ratios. Pass the measure's similarity, not its p_same or distance.",
            )
        return counts

    @cached_property
    def hull(self) -> "ScoreCounts":
        """The trials after the best increasing recalibration; its ROC is the convex hull."""
        same, different = self.same, self.different
        totals = same + different
        if not totals.all():
            same, different, totals = (counts[totals > 0] for counts in (same, different, totals))
        starts = scipy.optimize.isotonic_regression(same / totals, weights=totals).blocks[:-1]
        same, different = np.add.reduceat(same, starts), np.add.reduceat(different, starts)
        with np.errstate(divide="ignore"):
            ratios = np.log(same / same.sum()) - np.log(different / different.sum())
        return ScoreCounts(ratios, same, different)

    def error_rates(self) -> tuple[Doubles, Doubles]:
        """Miss and false-alarm rates, (m + 1,): at each score, then with all trials rejected."""
        missed = np.concatenate([[0], np.cumsum(self.same)])
        rejected = np.concatenate([[0], np.cumsum(self.different)])
        return missed / missed[-1], (rejected[-1] - rejected) / rejected[-1]

    def eer(self) -> float:
        miss, false_alarm = self.hull.error_rates()
        return float(np.interp(0, miss - false_alarm, miss))

    def cllr(self) -> float:
        nats = _log_loss(self.scores, self.same) / 2 + _log_loss(-self.scores, self.different) / 2
        return nats / math.log(2)

    def min_cllr(self) -> float:
        return self.hull.cllr()

    def cross_entropy(self, prior: float) -> float:
        """Over that of answering with the prior."""
        logits = self.scores + log_odds(prior)
        nats = prior * _log_loss(logits, self.same) + (1 - prior) * _log_loss(
            -logits, self.different
        )
        return nats / (-prior * math.log(prior) - (1 - prior) * math.log1p(-prior))

    def elub(self) -> tuple[float, float]:
        """How far each way from 0 a threshold still does better than ignoring the scores."""
        n_same, n_different = int(self.same.sum()), int(self.different.sum())
        miss, false_alarm = self.error_rates()
        # With one more misleading trial of each kind.
        miss = (miss * n_same + 1) / (n_same + 1)
        false_alarm = (false_alarm * n_different + 1) / (n_different + 1)
        bounds = []
        for sign, extreme, count in (-1, self.scores[0], n_same), (1, self.scores[-1], n_different):
            farthest = np.clip(sign * extreme, 0, math.log(count + 1))
            thresholds = sign * np.r_[np.arange(0, farthest, _ELUB_STEP), farthest]
            rejected = np.searchsorted(self.scores, thresholds, "right")
            costs = miss[rejected] + np.exp(thresholds) * false_alarm[rejected]
            useful = np.logical_and.accumulate(costs <= np.minimum(np.exp(thresholds), 1))
            bounds.append(float(thresholds[max(useful.sum() - 1, 0)]) + 0.0)
        return bounds[0], bounds[1]

    def dcf(self, costs: Costs) -> float:
        first_accepted = np.searchsorted(self.scores, costs.threshold)
        miss = self.same[:first_accepted].sum() / self.same.sum()
        false_alarm = self.different[first_accepted:].sum() / self.different.sum()
        return float(costs.normalised(miss, false_alarm))

    def min_dcf(self, costs: Costs) -> float:
        return float(costs.normalised(*self.hull.error_rates()).min())


def _log_loss(support: Doubles, counts: Indices) -> float:
    """The mean of -log sigmoid(support), where support is the log ratio for the true answer."""
    present = counts > 0  # an infinite loss that no trial incurs must not become NaN
    return float(np.logaddexp(0, -support[present]) @ (counts[present] / counts.sum()))


def check_trials(same: ArrayLike, scores: ArrayLike) -> tuple[Mask, Array]:
    """Boolean labels and floating-point scores, one of each a trial."""
    labels = _one_a_trial(same, "same", "For words, compare them: same = labels == 'target'.")
    values = _one_a_trial(scores, "scores", "Convert them to floats.")
    if len(labels) != len(values):
        raise ValueError(
            f"same has {len(labels)} labels but scores has {len(values)} values. "
            "Give one of each for every trial."
        )
    is_same = labels.astype(bool, copy=False)
    if (invalid := labels != is_same).any():
        first = invalid.argmax()
        raise ValueError(
            f"same must hold booleans, or 1 and 0, but same[{first}] is {labels[first]}. "
            "Pass the labels first and the scores second, and turn other codes into booleans."
        )
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    if (missing := np.isnan(values)).any():
        raise ValueError(
            f"scores[{missing.argmax()}] is NaN ({missing.sum()} in all). "
            "Score those trials again or leave them out."
        )
    return is_same, values


def _one_a_trial(values: ArrayLike, name: str, remedy: str) -> Array:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Leave those trials out of both arrays.")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers, none missing ({error}). {remedy}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold numbers, got dtype {array.dtype}. {remedy}")
    if array.ndim != 1:
        raise ValueError(
            f"{name} must be 1-D, one value a trial, got shape {array.shape}. "
            "Flatten a matrix with .ravel()."
        )
    return array
