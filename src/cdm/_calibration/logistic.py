"""Logistic regression for any smooth model of the log ratio, where some matches may be none.

If a share e of the trials that are labelled "same" are really "different", the log ratio of the
labels is ``log((1 - e) exp(z) + e)``, where z is the true one. Fitting that, and reporting z, lets
a wrong label cost at most ``-log(e)``. Under the plain loss one bad row can flatten the whole map.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import scipy

from cdm._util.types import Doubles

# From parameters to each trial's log ratio, and its derivatives, one column a parameter.
Model: TypeAlias = Callable[[Doubles], tuple[Doubles, Doubles]]

# Likewise for "different", so that two rows with one sentinel value do no harm.
_WRONG_DIFFERENT = 1e-7
_MOST_STEPS = 200


def as_labelled(ratios: Doubles, wrong: float) -> tuple[Doubles, Doubles, Doubles]:
    """The log ratios of the labels, and their derivatives by the true ones and by ``wrong``."""
    if not wrong:
        return ratios, np.ones(len(ratios)), np.zeros(len(ratios))
    ratios = ratios.clip(-100, 100)
    odds = np.exp(ratios)
    above, below = (1 - wrong) * odds + wrong, 1 + _WRONG_DIFFERENT * odds
    by_ratio = (1 - wrong) * odds / above - (below - 1) / below
    return np.log(above / below), by_ratio, (1 - odds) / above


def tolerant(model: Model, wrong: float) -> Model:
    def of_labels(parameters: Doubles) -> tuple[Doubles, Doubles]:
        ratios, derivatives = model(parameters)
        labelled, by_ratio, _ = as_labelled(ratios, wrong)
        return labelled, derivatives * by_ratio[:, None]

    return of_labels


def minimise(
    model: Model,
    start: Doubles,
    signed_weights: Doubles,
    penalty: Doubles,
    priors: Sequence[float] = (0.5,),
) -> Doubles:
    """Minimise the normalised cross-entropies at these priors, plus ``p @ penalty @ p / 2``.

    The weights are positive for matches, and each kind's sum to about one. Fisher's scoring runs
    to rounding error, so that rescaled data gives the same map.
    """
    signs, prior = np.sign(signed_weights), np.array(priors)[:, None]
    entropy = -prior * np.log(prior) - (1 - prior) * np.log1p(-prior)
    weights = np.abs(signed_weights) * np.where(signs > 0, prior, 1 - prior) / entropy
    prior_odds = np.log(prior / (1 - prior))

    def visit(parameters: Doubles) -> tuple[float, Doubles, Doubles]:
        ratios, derivatives = model(parameters)
        against = -signs * (ratios + prior_odds)
        loss = np.vdot(weights, np.logaddexp(0, against)) + parameters @ penalty @ parameters / 2
        return float(loss), scipy.special.expit(against), derivatives

    parameters = start
    loss, doubt, derivatives = visit(parameters)
    for _ in range(_MOST_STEPS):
        pull = weights * doubt
        descent = (signs * pull.sum(axis=0)) @ derivatives - penalty @ parameters
        curvature = (derivatives.T * (pull * (1 - doubt)).sum(axis=0)) @ derivatives + penalty
        step = np.linalg.lstsq(curvature, descent)[0]
        if descent @ step < 1e-14:
            return np.asarray(parameters + step)
        step /= max(1, np.abs(step).max() / 2)
        while (visited := visit(parameters + step))[0] > loss:
            step /= 2
        gain, parameters = loss - visited[0], parameters + step
        loss, doubt, derivatives = visited
        if gain <= 0:
            break
    return parameters
