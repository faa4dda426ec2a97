"""The scale and the offset that make scores log ratios, in spite of wrong labels and outliers."""

from dataclasses import dataclass

import numpy as np
import scipy

from cdm._calibration.logistic import as_labelled, minimise, tolerant
from cdm._calibration.trials import Trials
from cdm._util.types import Doubles
from cdm._util.warn import warn

# On clean data the fitted share of wrong matches reaches about this, and only stands for the
# matches that are truly hard. Those must still count.
_WRONG_IN_CLEAN_DATA = 0.002
_LEAST_WRONG = 1e-4
_MOST_WRONG = 0.6
_FLATTEST = 1e-3
_USELESS_COST = 0.99


@dataclass(frozen=True)
class Line:
    scale: float
    offset: float
    wrong: float = 0.0
    """The share of the matches that seem to be none."""
    useless: bool = False
    """Whether the scores say nothing. The line then keeps their order and answers about 0."""

    @property
    def tolerated(self) -> float:
        """The share that a fit writes off."""
        return _tolerated(self.wrong)


def _tolerated(wrong: float) -> float:
    return max(wrong - _WRONG_IN_CLEAN_DATA, _LEAST_WRONG)


def with_imagined_errors(
    trials: Trials, false_match: float, weight: float
) -> tuple[Doubles, Doubles]:
    """Scores and signed weights, with one imagined trial of each kind among the other kind.

    That is Laplace's rule: it bounds the confidence that separable trials can buy.
    """
    same, different = trials.same, trials.different
    scores = np.r_[same.scores, different.hardest(0.01), different.scores, false_match]
    return scores, np.r_[same.shares, 1 / (2 + trials.n_independent), -different.shares, -weight]


def fit_line(trials: Trials) -> Line:
    """Minimise Cllr, with the scale kept positive and finite."""
    same, different = trials.same, trials.different
    centre = trials.equal_error()[1]
    gaps = np.abs(np.r_[same.hardest([0.75, 0.5, 1, 0]), different.hardest([0.5, 1, 0])] - centre)
    if not (real := gaps[gaps > 1e-12 * abs(centre)]).size:
        return Line(1.0, -centre, useless=True)
    unit = float(real[0]) / 4
    # Among the hard matches, but above the wrong ones, which score as strangers do.
    strangers = 2 * same.shares[same.scores < different.hardest(0.5)].sum()
    low_match = float(same.hardest(0.05 + min(strangers, 0.45)))
    scores, weights = with_imagined_errors(trials, low_match, 1 / (2 + trials.n_independent))
    standard = np.clip((scores - centre) / unit, -1e12, 1e12)

    def line(parameters: Doubles) -> tuple[Doubles, Doubles]:
        scaled = np.exp(parameters[0]) * standard
        return scaled + parameters[1], np.column_stack([scaled, np.ones(len(scaled))])

    def share(parameter: float) -> float:
        return float(_MOST_WRONG * scipy.special.expit(parameter - 8))

    def line_and_share(parameters: Doubles) -> tuple[Doubles, Doubles]:
        (ratios, derivatives), wrong = line(parameters), share(parameters[2])
        labelled, by_ratio, by_share = as_labelled(ratios, wrong)
        by_share *= wrong * (1 - wrong / _MOST_WRONG)
        return labelled, np.column_stack([derivatives * by_ratio[:, None], by_share])

    penalty = np.diag([1e-6, 0, 1e-6 + 0.02 / trials.n_independent])
    first = minimise(line_and_share, np.array([0, 0, 5.0]), weights, penalty)
    model = tolerant(line, _tolerated(wrong := share(first[2])))
    parameters = minimise(model, first[:2], weights, penalty[:2, :2])
    slope, intercept = np.exp(parameters[0]), parameters[1]
    cost = np.abs(weights) @ np.logaddexp(0, -np.sign(weights) * model(parameters)[0])
    useless = bool(cost > _USELESS_COST * np.log(2) * np.abs(weights).sum())
    if slope < _FLATTEST and useless:
        slope, intercept = _FLATTEST, 0.0
    return Line(float(slope / unit), float(intercept - slope * centre / unit), wrong, useless)


def warn_if_useless(line: Line) -> None:
    if line.useless:
        warn(
            "The calibration failed: the scores of matches are no higher than those of other "
            "pairs, so every probability will be near the prior. Check that the labels belong to "
            "the rows, and that the features tell the classes apart."
        )
