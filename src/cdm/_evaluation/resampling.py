"""The trials of other test sets like this one, made by drawing its classes with replacement.

Pairs that share a class are far from independent, so resampling pairs would promise too much.
"""

from collections.abc import Iterator

import numpy as np

from cdm._calibration.roc import ScoreCounts
from cdm._engine import sinks
from cdm._engine.scores import Diagonal, Scores
from cdm._util.progress import silent
from cdm._util.types import Doubles, Indices

# Of each of three kinds: matches, the hardest other pairs, and the remaining ones.
_MOST_PAIRS = 100_000
_BINS = 1000


def resampled(
    scores: Scores, symmetric: bool, codes: Indices, counts: ScoreCounts, n_draws: int
) -> Iterator[tuple[Indices, ScoreCounts]]:
    """How often each class was drawn, and the trials. The first result has each class once."""
    rng = np.random.default_rng(0)
    pairs, values, weights = _sampled_pairs(scores, symmetric, codes, counts, rng)
    first, second = codes[pairs.T]
    same = first == second
    quantiles = np.geomspace(1 / len(values), 1, _BINS)
    edges = np.r_[
        np.quantile(values[same], quantiles, method="lower"),
        np.quantile(values[~same], 1 - quantiles, method="lower"),
    ]
    bins = np.unique(np.searchsorted(np.unique(edges), values, "right"), return_inverse=True)[1]
    means = np.bincount(bins, values * weights) / np.bincount(bins, weights)
    drawn = np.ones(n_classes := int(codes.max()) + 1, np.int64)
    places = bins + len(means) * same
    while n_draws >= 0:
        copies = np.append(drawn, [1.0])
        totals = weights * copies[first] * copies[np.where(same, n_classes, second)]
        of_different, of_same = np.bincount(places, totals, 2 * len(means)).reshape(2, -1)
        if of_same.any() and of_different.any():
            n_draws -= 1
            yield drawn, ScoreCounts(means, of_same, of_different)
        drawn = np.bincount(rng.integers(n_classes, size=n_classes), minlength=n_classes)


def _sampled_pairs(
    scores: Scores, symmetric: bool, codes: Indices, counts: ScoreCounts, rng: "np.random.Generator"
) -> tuple[Indices, Doubles, Doubles]:
    """Pairs, their scores, and how many pairs each stands for."""
    sizes, by_class = np.bincount(codes), np.argsort(codes, kind="stable")
    starts = np.cumsum(sizes) - sizes
    own, start = sizes[codes[by_class]], starts[codes[by_class]]

    def drawn(partners: Indices) -> tuple[Indices, Indices, float]:
        """Given each row's count of partners: rows, partners, and each pair's weight."""
        ends, total = np.cumsum(partners), int(partners.sum())
        picks = np.arange(total) if total <= _MOST_PAIRS else rng.integers(total, size=_MOST_PAIRS)
        rows = np.searchsorted(ends, picks, "right")
        return rows, picks - (ends - partners)[rows], total / len(picks) / (1 + symmetric)

    rows, turn, match_weight = drawn(own - 1)
    matches = by_class[np.c_[rows, start[rows] + (rows - start[rows] + 1 + turn) % own[rows]]]
    rows, turn, other_weight = drawn(len(codes) - own)
    others = by_class[np.c_[rows, (start[rows] + own[rows] + turn) % len(codes)]]

    # A sample would miss the few strangers that decide the costs at a small prior.
    above = np.cumsum(counts.different[::-1])[::-1] <= _MOST_PAIRS
    above &= np.cumsum(counts.same[::-1])[::-1] <= 50 * _MOST_PAIRS
    threshold = float(scores.dtype.type(counts.scores[above][0])) if above.any() else np.inf
    diagonal = Diagonal(np.arange(len(codes)), later_only=symmetric)
    found = sinks.above(scores, threshold, 100 * _MOST_PAIRS, diagonal)
    hardest = np.empty((0, 2), np.int64) if found is None else np.c_[found[0], found[1]]
    hardest = hardest[codes[hardest[:, 0]] != codes[hardest[:, 1]]]
    if len(hardest):
        others = others[scores.at(others, silent) < threshold]
    pairs = np.vstack([matches, others, hardest])
    weights = np.repeat([match_weight, other_weight, 1], [len(matches), len(others), len(hardest)])
    return pairs, scores.at(pairs, silent).astype(np.float64).clip(-1e200, 1e200), weights
