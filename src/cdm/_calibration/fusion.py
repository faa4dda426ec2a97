"""Weights that make one score of several."""

from collections.abc import Sequence

import numpy as np

from cdm._calibration.logistic import minimise, tolerant
from cdm._util.types import Doubles, Mask

_WRONG = 1e-3
# This keeps separable trials and copied columns finite.
_RIDGE = 0.1


def fit_weights(
    scores: Doubles,
    same: Mask,
    counts: Doubles | None = None,
    priors: Sequence[float] = (0.5,),
    n_independent: float | None = None,
) -> tuple[Doubles, float]:
    """A weight for each column of ``(trials, systems)``, and an offset, by logistic regression.

    ``counts`` says how many trials each row stands for.
    """
    counts = np.ones(len(same)) if counts is None else counts
    weights = counts / np.where(same, counts[same].sum(), -counts[~same].sum())
    of_same, of_others = (
        np.quantile(scores[kind], [0.1, 0.5, 0.9], axis=0) for kind in (same, ~same)
    )
    # The narrower kind sets the unit: the other may have a tail thousands of times as long.
    spans = np.array([of_same[2] - of_same[0], of_others[2] - of_others[0]])
    units = np.where(spans > 0, spans, np.inf).min(axis=0)
    units = np.where(np.isfinite(units), units, np.ptp(scores, axis=0))
    centres, used = of_same[1], units > 0
    standard = np.clip((scores[:, used] - centres[used]) / units[used], -1e9, 1e9)
    ridge = _RIDGE / (n_independent or min(same.sum(), (~same).sum()))
    penalty = np.diag(np.append(np.full(used.sum(), ridge), [0]))

    def fitted(values: Doubles, wrong: float, start: Doubles) -> Doubles:
        features = np.column_stack([values, np.ones(len(values))])
        model = tolerant(lambda parameters: (features @ parameters, features), wrong)
        return minimise(model, start, weights, penalty, priors)

    # The tolerant loss has local minima. Start it from the convex one, with the outliers pulled in.
    usual = (np.vstack([of_same, of_others]) - centres)[:, used] / units[used]
    start = fitted(
        standard.clip(usual.min(axis=0) - 2, usual.max(axis=0) + 2), 0, np.zeros(used.sum() + 1)
    )
    parameters = fitted(standard, _WRONG, start)
    found = np.zeros(scores.shape[1])
    found[used] = parameters[:-1] / units[used]
    return found, float(parameters[-1] - found @ centres)
