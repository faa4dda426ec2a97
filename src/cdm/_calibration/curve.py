"""A curve after the line, for probabilities that hold where matches are rare."""

import numpy as np

from cdm._calibration.calibration import Curve
from cdm._calibration.caution import STRAIGHT, cautious
from cdm._calibration.line import Line, with_imagined_errors
from cdm._calibration.logistic import minimise, tolerant
from cdm._calibration.trials import Trials
from cdm._util.types import Doubles

# The knots are at these quantiles of the matches.
_KNOTS = np.array([0.005, 0.02, 0.05, 0.12, 0.25, 0.5, 0.75])
_PRIORS = (0.5, 0.02, 0.001)
_STIFFNESS = 2.0
# The tail is decided by the few closest pairs of classes, and pairs grow as the square of the
# classes. With this many classes, the curve goes half way from the line to its best fit.
_CLASSES_FOR_HALF = 65
_LEAST_SLOPE = 0.02


def fit_curve(trials: Trials, line: Line, n_classes: float, doubt: float = 0.0) -> Curve:
    """The curve that follows ``line``.

    ``n_classes`` counts the distinct classes of the trials, and `cautious` takes ``doubt``.
    """

    def lined(scores: Doubles) -> Doubles:
        return np.clip(line.scale * scores + line.offset, -1e12, 1e12)

    if line.useless:
        return STRAIGHT
    wrong = line.tolerated
    knots = np.unique(lined(trials.same.hardest(wrong + (1 - wrong) * _KNOTS)).round(9))
    # No strangers at all among the best matches may only mean that too few were tried.
    best_match = float(trials.same.hardest(0.9))
    scores, weights = with_imagined_errors(trials, best_match, 1 / trials.different.counts.sum())
    lows, highs = np.r_[-np.inf, knots], np.r_[knots, np.inf]

    def lengths(ends: Doubles) -> Doubles:
        """How much of each segment lies between 0 and each end."""
        return np.asarray(ends[:, None].clip(lows, highs) - np.clip(0, lows, highs))

    covered = lengths(lined(scores))

    def curve(parameters: Doubles) -> tuple[Doubles, Doubles]:
        rises = covered * np.exp(parameters[:-1])
        return rises.sum(axis=1) + parameters[-1], np.column_stack([rises, np.ones(len(rises))])

    log_slopes = np.eye(len(lows) + 1)[:-1]
    bends = np.diff(log_slopes, axis=0)
    penalty = _STIFFNESS / trials.n_classes * (bends.T @ bends + log_slopes.T @ log_slopes / 10)
    best = minimise(tolerant(curve, wrong), np.zeros(len(lows) + 1), weights, penalty, _PRIORS)
    trust = 1 / (1 + (_CLASSES_FOR_HALF / n_classes) ** 2)
    slopes = np.maximum(1 + trust * np.expm1(best[:-1]), _LEAST_SLOPE)
    fitted = Curve(knots, lengths(knots) @ slopes + trust * best[-1], slopes)
    return cautious(fitted, trials.same.counts.sum(), trials.different.counts.sum(), doubt)
