"""Keeping a curve to what its trials support, and to what its classes say of new ones.

After n trials, Laplace's rule leaves a chance of about 1 / n that the next match scores as a
stranger does, and the reverse. Allowing for those two chances bounds the ratio on both sides. With
few classes both are far higher, since the next class may be like none that was seen.
"""

import numpy as np

from cdm._calibration.calibration import Curve
from cdm._util.types import Doubles

# Classes times the directions in which they vary, at which the doubt is a half. Lower, some splits
# of tables with few classes do worse than saying nothing; higher, the others say needlessly little.
_EXPERIENCE_FOR_HALF = 55
# Under full doubt: the share of a log ratio that is given up, the nats by which new classes look
# more alike than they are, and the chances of a wide class and of two classes that coincide.
# They trade as the number above does, and were chosen with it.
_SHRINKAGE, _SHIFT, _WIDE_CLASS, _TWIN_CLASSES = 0.87, 1.0, 0.4, 0.1
# In nats: how far from the exact map its straight pieces may lie. Each piece costs scoring time.
_TOLERANCE = 0.1
# Scores further than this beyond the knots keep their order and next to nothing else.
_FARTHEST, _LAST_SLOPE = 1e6, 1e-12

STRAIGHT = Curve(np.zeros(1), np.zeros(1), np.ones(2))


def doubt_of_new_classes(n_classes: float, dimension: float) -> float:
    """From 0 to 1. Classes that vary in many directions lie at much the same distances from each
    other, so a few of them stand for the rest. In few directions, the next two may lie anywhere.
    """
    return 1 / (1 + (n_classes * dimension / _EXPERIENCE_FOR_HALF) ** 3)


def cautious(curve: Curve, n_same: float, n_different: float, doubt: float = 0.0) -> Curve:
    """Still strictly increasing: beyond its bounds it creeps on, by two nats in the next 500."""
    miss = min(1 / (n_same + 2) + _WIDE_CLASS * doubt, 0.5)
    false_alarm = 1 / (n_different + 2) + _TWIN_CLASSES * doubt
    kept = 1 - _SHRINKAGE * doubt

    def exact(scores: Doubles) -> Doubles:
        ratios = kept * (curve(scores) - _SHIFT * doubt)
        bounded = np.logaddexp(ratios + np.log1p(-miss), np.log(miss)) - np.logaddexp(
            ratios + np.log(false_alarm), np.log1p(-false_alarm)
        )
        excess = ratios - bounded
        return np.asarray(bounded + kept * np.sign(excess) * np.log1p(np.log1p(np.abs(excess))))

    steps = np.sinh(np.linspace(-1, 1, 601) * np.arcsinh(_FARTHEST))
    scores = np.union1d(steps, curve.knots.clip(-_FARTHEST, _FARTHEST))
    values = exact(scores)
    # A hundredth of a nat matters only near even odds, where decisions turn.
    allowed = kept * _TOLERANCE * (0.2 + np.abs(values) / 4)
    chosen = _corners(scores, values, allowed)
    knots, values = scores[chosen], values[chosen]
    slopes = np.r_[_LAST_SLOPE, np.diff(values) / np.diff(knots), _LAST_SLOPE]
    return Curve(knots, values, slopes)


def _corners(scores: Doubles, values: Doubles, allowed: Doubles) -> list[int]:
    """A few points whose joins pass near all the others: each time, the one furthest off."""
    chosen = [0, int(np.abs(scores).argmin()), len(scores) - 1]
    while True:
        errors = np.abs(values - np.interp(scores, scores[chosen], values[chosen])) / allowed
        if errors.max() <= 1:
            return chosen
        chosen = sorted([*chosen, int(errors.argmax())])
