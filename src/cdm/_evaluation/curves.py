"""The points that the figures draw."""

import numpy as np
from scipy.special import expit, logit, ndtr

from cdm._calibration.roc import ScoreCounts
from cdm._util.types import Doubles, Indices

# Rates a 200th of a deviation apart, which is less than the width of a line.
_DET_GRID = ndtr(np.linspace(-6, 6, 2401))
# The share of each tail that a histogram leaves out, so that a few outliers cannot flatten it.
_TAIL = 0.001
_MAX_LOG_ODDS = float(logit(1 - 1e-6))
_TRIALS_A_POINT = 5
# On a linear axis that is this many times as wide as the decisions' region, that region is lost.
_MOST_STRETCH = 40
_SHARES_DRAWN = 200


def det_curve(counts: ScoreCounts) -> tuple[Doubles, Doubles]:
    """False-alarm and miss rates at a bounded number of points along the ROC."""
    miss, false_alarm = counts.error_rates()
    position = miss - false_alarm  # rises along the curve
    # Tied scores give a straight piece of ROC, which bends on normal-deviate axes: sample it too.
    samples = np.r_[
        np.interp(_DET_GRID, miss, position),
        np.interp(_DET_GRID, false_alarm[::-1], position[::-1]),
    ]
    after = np.searchsorted(position, samples)
    samples = np.unique(np.r_[-1, samples, position[after - 1], position[after], 1])
    return np.interp(samples, position, false_alarm), np.interp(samples, position, miss)


def score_densities(counts: ScoreCounts) -> list[tuple[Doubles, Doubles]]:
    """Frequency polygons, as (scores, densities): of the same-class trials, then the others."""
    finite = np.isfinite(counts.scores)
    scores = counts.scores[finite]
    sides = [(side[finite], side.sum()) for side in (counts.same, counts.different)]
    if not all(side.any() for side, _ in sides):
        raise ValueError(
            "scores has no finite value for one kind of trial, so there is no density to draw. "
            "Clip them to a finite range."
        )
    quantiles = np.array([_quantiles(scores, side) for side, _ in sides])
    span = np.ptp(quantiles) or max(abs(quantiles[0, 0]), 1)
    densities = []
    for (side, total), (low, lower, upper, high) in zip(sides, quantiles, strict=True):
        # Freedman and Diaconis's width, widened since lines join the bins, and kept visible.
        width = max(
            3 * (upper - lower) / np.cbrt(side.sum()), span / 150, 4 * np.spacing(abs(high))
        )
        edges = low + width * (np.arange(int((high - low) / width + 0.5) + 2) - 0.5)
        below = np.r_[0, side.cumsum()][np.searchsorted(scores, edges)]
        centres = np.r_[edges, edges[-1] + width] - width / 2
        densities.append((centres, np.pad(np.diff(below) / total / width, 1)))
    return densities


def _quantiles(scores: Doubles, counts: Indices) -> Doubles:
    cumulative = counts.cumsum()
    shares = np.array([_TAIL, 0.25, 0.75, 1 - _TAIL])
    return np.asarray(scores[np.searchsorted(cumulative, shares * cumulative[-1])])


def reliability_curve(counts: ScoreCounts, prior_log_odds: float) -> tuple[Doubles, Doubles]:
    """The claimed and the observed log odds of "same", in bins of neighbouring scores."""
    logits = np.clip(counts.scores + prior_log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    # Steps of one in the log odds, and finer ones where the matches crowd together.
    tenths = np.searchsorted(counts.same.cumsum(), counts.same.sum() * np.arange(1, 10) / 10)
    edges = np.union1d(np.arange(-13.5, 14), (4 * logits[tenths]).round() / 4)
    starts = _bin_starts(counts, np.searchsorted(logits, edges))
    same = counts.same * (expit(prior_log_odds) / counts.same.sum())
    different = counts.different * (expit(-prior_log_odds) / counts.different.sum())
    weights = same + different
    # The mean probability, not the mean score, is what equals the frequency under calibration.
    claimed = np.add.reduceat(weights * expit(logits), starts) / np.add.reduceat(weights, starts)
    observed = np.log(np.add.reduceat(same, starts)) - np.log(np.add.reduceat(different, starts))
    return logit(claimed), observed


def _bin_starts(counts: ScoreCounts, candidates: Indices) -> list[int]:
    """Drop the boundaries that would leave a bin with too few trials of either kind."""
    before = np.array([np.r_[0, side.cumsum()] for side in (counts.same, counts.different)])
    starts = [0]
    for start in candidates.tolist():
        behind, ahead = before[:, start] - before[:, starts[-1]], before[:, -1] - before[:, start]
        if min(*behind, *ahead) >= _TRIALS_A_POINT:
            starts.append(start)
    return starts


def linear_width(counts: ScoreCounts) -> float | None:
    """The part of an axis around 0 to keep linear, if a linear axis would hide the decisions."""
    finite = np.isfinite(counts.scores)
    sides = [side[finite] for side in (counts.same, counts.different)]
    if min(side.sum() for side in sides) < 100:
        return None
    same, different = (_quantiles(counts.scores[finite], side) for side in sides)
    narrow = min(same, different, key=lambda quantiles: quantiles[2] - quantiles[1])
    width = float(np.abs(narrow[1:3]).max())
    return width if 0 < _MOST_STRETCH * width < np.ptp([same, different]) else None


def shares_above(counts: ScoreCounts) -> list[tuple[Doubles, Doubles]]:
    """Tippett's curves, as (scores, shares at or above): of the matches, then of the others."""
    miss, false_alarm = counts.error_rates()
    tail = np.geomspace(1e-9, 0.5, _SHARES_DRAWN)
    levels = np.r_[tail, 1 - tail, np.linspace(0, 1, _SHARES_DRAWN)]
    curves = []
    for below in (miss, 1 - false_alarm):
        # Each drawn step, and the score after it, from which the share has fallen.
        steps = np.searchsorted(below, levels, "right")
        places = np.unique(np.r_[0, steps - 1, steps].clip(0, len(counts.scores) - 1))
        places = places[np.isfinite(counts.scores[places])]
        curves.append((counts.scores[places], 1 - below[places]))
    return curves


def coarsened(counts: ScoreCounts) -> ScoreCounts:
    """With the scores rounded where that moves no cross-entropy by a line's width."""
    rounded = np.sinh((np.arcsinh(counts.scores) * 500).round() / 500)
    starts = np.flatnonzero(np.r_[True, rounded[1:] != rounded[:-1]])
    same, different = (np.add.reduceat(side, starts) for side in (counts.same, counts.different))
    return ScoreCounts(rounded[starts], same, different)
