"""The scores of all pairs of labelled rows, counted without being kept."""

import numpy as np

from cdm._calibration.roc import ScoreCounts
from cdm._engine import sinks
from cdm._engine.scores import Scores
from cdm._util.labels import class_codes
from cdm._util.progress import Advance, progress, silent
from cdm._util.types import Array, Indices, Labels

# Up to here the matrix is small, and the rates from its sorted scores are exact.
_MOST_ROWS_SORTED = 1024
_PILOT_PAIRS = 4096
# In spreads, the histogram's last octave starts here.
_REACH = 2.0**31
_FARTHEST = 1e100


def all_pair_counts(
    scores: Scores, symmetric: bool, y: Labels, verbose: bool
) -> tuple[ScoreCounts, float]:
    """Count same and different pairs by score, and give the nearest-neighbour error.

    That error is over the rows that have another of their class to find.
    """
    codes = class_codes(y, scores.shape[0])[1]
    sizes = np.bincount(codes)
    if len(sizes) < 2 or sizes.max() < 2:
        raise ValueError(
            "y must give both kinds of pair: pass at least two classes, one with two rows or more."
        )
    with progress(verbose, "evaluating", len(codes) ** 2, "pair") as advance:
        count = _sorted if len(codes) <= _MOST_ROWS_SORTED else _binned
        counts, neighbours = count(scores, codes, symmetric, advance)
    return counts, float(np.mean(codes[neighbours] != codes, where=sizes[codes] > 1))


def _sorted(
    scores: Scores, codes: Indices, symmetric: bool, advance: Advance
) -> tuple[ScoreCounts, Indices]:
    values = sinks.matrix(scores, advance)
    others = ~np.eye(len(codes), dtype=bool)
    wanted = np.triu(others) if symmetric else others
    counts = ScoreCounts.from_trials((codes[:, None] == codes)[wanted], values[wanted])
    nearest = values[others].reshape(len(codes), -1).argmax(axis=1)
    return counts, nearest + (nearest >= np.arange(len(codes)))


def _binned(
    scores: Scores, codes: Indices, symmetric: bool, advance: Advance
) -> tuple[ScoreCounts, Indices]:
    centre, spread = _where_rates_are_decided(scores, codes)
    bins: list[Array]
    *bins, neighbours = sinks.histogram(scores, codes, centre, spread, symmetric, advance)
    # The outermost bins take all that lies beyond them. Count that again, in wider bins.
    while np.abs(bins[0] - centre).max() > (reach := _REACH * spread) and reach < _FARTHEST:
        near = np.abs(bins[0] - centre) < reach / 2
        *wider, _ = sinks.histogram(scores, codes, centre, spread := reach / 2, symmetric, silent)
        far = np.abs(wider[0] - centre) > spread
        order = np.argsort(np.r_[bins[0][near], wider[0][far]])
        bins = [np.r_[own[near], more[far]][order] for own, more in zip(bins, wider, strict=True)]
    return ScoreCounts(*bins), neighbours


def _where_rates_are_decided(scores: Scores, codes: Indices) -> tuple[float, float]:
    """From a sample of pairs: the equal-error threshold, and the scale of the scores around it."""
    rng = np.random.default_rng(0)
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    weights = sizes * (sizes - 1.0)
    classes = rng.choice(len(sizes), _PILOT_PAIRS, p=weights / weights.sum())
    first = rng.integers(sizes[classes])
    second = (first + rng.integers(1, sizes[classes])) % sizes[classes]
    rows = order[starts[classes] + first]
    # In class order, going round from the end of a class reaches every row outside it.
    strangers = starts[classes] + sizes[classes] + rng.integers(len(codes) - sizes[classes])
    same, different = (
        np.sort(scores.at(np.column_stack([rows, order[others]]), silent).astype(np.float64))
        for others in (starts[classes] + second, strangers % len(codes))
    )
    # The i-th lowest same score and the i-th highest different score cross at the equal error.
    crossing = min(int(np.count_nonzero(same < different[::-1])), _PILOT_PAIRS - 1)
    centre = np.nan_to_num(same[crossing], posinf=0, neginf=0)
    for_each_kind = [np.abs(kind[np.isfinite(kind)] - centre) for kind in (same, different)]
    spreads = [np.median(gaps[gaps > 0]) for gaps in for_each_kind if (gaps > 0).any()]
    # No wider than a nat, so that the costs at a Bayes threshold are resolved as well.
    return float(centre), float(max(min([*spreads, 1.0]), 1e-30))
