"""Fitting a calibration to the scores of held-out classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import scipy

from cdm._heldout.calibration import Calibration
from cdm._heldout.sampler import positions_in_class, rows_a_class
from cdm._util.types import Doubles, Floats, Indices, Mask

_SET_SIZES = (1, 2, 5, 15)
_MAX_SETS_A_SIDE = 600
_MAX_SETS_A_CLASS = 30
_SUMMARY_POINTS = 400


@dataclass(frozen=True)
class HeldOut:
    """Labelled rows that a measure has not been trained on, and a way to score them."""

    codes: Indices
    """The class of each row. Sets take a class's rows in order, so shuffle them, as folds do."""
    score: Callable[[Indices, Indices], Floats]
    """``score(queries, entries)`` gives the raw scores, one row a query and one column an entry.
    Each side is ``(n_sets, size)``: the rows of each set, as positions in `codes`."""


@dataclass(frozen=True)
class _Trials:
    """Scores of one kind, summarised as weighted points."""

    scores: Doubles
    counts: Doubles


@dataclass(frozen=True)
class _Draw:
    same: _Trials
    different: _Trials
    n_classes: int
    """Classes with a same-class trial."""


def fit_calibration(held_out: Iterable[HeldOut], *, sets: bool = True) -> Calibration:
    """Fit a balanced logistic regression for each pair of set sizes that the classes can fill.

    Other pairs copy the next smaller one. With ``sets=False`` only single rows are scored, and
    their map serves every size.
    """
    sizes = _SET_SIZES if sets else _SET_SIZES[:1]
    cells = list(combinations_with_replacement(range(len(sizes)), 2))
    draws: dict[tuple[int, int], list[_Draw]] = {cell: [] for cell in cells}
    for part in held_out:
        for small, large in cells:
            if draw := _draw(part, sizes[small], sizes[large]):
                draws[small, large].append(draw)
    if not draws[0, 0]:
        raise ValueError(
            "Calibration needs pairs of one class and pairs of two, but y gives only one kind. "
            "Pass at least two classes, one of them with two rows or more."
        )
    # A size that only the few largest classes reach would be calibrated to those alone.
    needed = sum(draw.n_classes for draw in draws[0, 0]) / 5
    maps = np.empty((2, len(sizes), len(sizes)))
    for small, large in cells:
        if sum(draw.n_classes for draw in draws[small, large]) >= needed:
            affine = _regress(draws[small, large])
        else:
            affine = maps[:, small - 1, large] if small else maps[:, small, large - 1]
        maps[:, small, large] = maps[:, large, small] = affine
    return Calibration(np.array(sizes, dtype=np.int64), maps[0].copy(), maps[1].copy())


def fit_affine(same: Mask, scores: Doubles) -> Doubles:
    """The scale and the offset for listed trials, which are taken to be independent."""
    trials = _summarise(np.sort(scores[same])), _summarise(np.sort(scores[~same])[::-1])
    return _regress([_Draw(*trials, n_classes=len(scores))])


def _draw(part: HeldOut, query_size: int, entry_size: int) -> _Draw | None:
    """Score query sets against the entry sets with which they share no row."""
    _, codes, sizes = np.unique(part.codes, return_inverse=True, return_counts=True)
    if len(sizes) < 2 or sizes.max() < query_size + entry_size:
        return None
    # Queries are cut from the front of a class and entries from the back, to overlap least.
    positions = positions_in_class(codes)
    queries = _cut_sets(codes, positions, query_size)
    entries = _cut_sets(codes, sizes[codes] - 1 - positions, entry_size)
    same_class = codes[queries[:, :1]] == codes[entries[:, 0]]
    query, entry = np.nonzero(same_class)
    apart = (positions[queries[query, -1]] < positions[entries[entry, -1]]) | (
        positions[queries[query, 0]] > positions[entries[entry, 0]]
    )
    query, entry = query[apart], entry[apart]
    if not len(query) or same_class.all():
        return None
    scores = part.score(queries, entries)
    if not np.isfinite(scores).all():
        raise ValueError(
            "Calibration met a score that is NaN or infinite. Check X for extreme values, "
            "or pass calibrate=False."
        )
    return _Draw(
        _summarise(np.sort(scores[query, entry])),
        _summarise(np.sort(scores[~same_class])[::-1]),
        len(np.unique(codes[queries[query, 0]])),
    )


def _cut_sets(codes: Indices, positions: Indices, size: int) -> Indices:
    """Return ``(n_sets, size)`` rows: runs of consecutive positions within a class."""
    available = np.bincount(codes) // size
    n_sets = np.minimum(available, rows_a_class(available, _MAX_SETS_A_SIDE, _MAX_SETS_A_CLASS))
    n_sets[np.cumsum(n_sets) > 2 * _MAX_SETS_A_SIDE] = 0
    rows = np.flatnonzero(positions < size * n_sets[codes])
    return rows[np.lexsort((positions[rows], codes[rows]))].reshape(-1, size)


def _summarise(hardest_first: Floats) -> _Trials:
    """Average runs of sorted scores: short runs of the hard trials, which decide the fit."""
    total = len(hardest_first)
    starts = np.unique(np.geomspace(1, total, _SUMMARY_POINTS).astype(np.int64)) - 1
    counts = np.diff(starts, append=total).astype(np.float64)
    return _Trials(np.add.reduceat(hardest_first, starts, dtype=np.float64) / counts, counts)


def _pool(parts: list[_Trials]) -> tuple[Doubles, Doubles]:
    """Return ascending scores and weights that sum to one."""
    scores = np.concatenate([part.scores for part in parts])
    counts = np.concatenate([part.counts for part in parts])
    order = np.argsort(scores)
    return scores[order], counts[order] / counts.sum()


def _regress(draws: list[_Draw]) -> Doubles:
    """Return the scale and offset that minimise Cllr, the scale kept positive and finite."""
    same, same_weights = _pool([draw.same for draw in draws])
    different, different_weights = _pool([draw.different for draw in draws])
    low_same = np.interp(0.05, np.cumsum(same_weights), same)
    high_different = np.interp(0.95, np.cumsum(different_weights), different)
    # Laplace's rule: one imagined trial of each kind among the hard ones of the other. It bounds
    # the confidence that separable trials can buy. Trials of one class are far from independent.
    doubt = 1 / (2 + sum(min(draw.same.counts.sum(), 8 * draw.n_classes) for draw in draws))
    scores = np.concatenate([same, [high_different], different, [low_same]])
    weights = np.concatenate([same_weights, [doubt], different_weights, [doubt]])
    signs = np.repeat([1.0, -1.0], [len(same) + 1, len(different) + 1])
    centre = (low_same + high_different) / 2
    spread = np.average(np.abs(scores - centre), weights=weights)
    if spread <= 1e-12 * abs(centre):
        return np.array([1.0, -centre])
    features = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])
    slope, intercept = _logistic_regression(features * signs[:, None], weights)
    if slope < 1e-3:  # The scores say nothing, or mislead: keep their order and answer about 0.
        slope, intercept = 1e-3, 0.0
    return np.array([slope / spread, intercept - slope * centre / spread])


def _logistic_regression(signed_features: Doubles, weights: Doubles) -> Doubles:
    """Newton's method, run to rounding error so that rescaled data gives the same map."""

    def loss(coefficients: Doubles) -> float:
        return float(weights @ np.logaddexp(0, -signed_features @ coefficients))

    coefficients = np.zeros(signed_features.shape[1])
    for _ in range(100):
        wrong = scipy.special.expit(-signed_features @ coefficients)
        descent = (weights * wrong) @ signed_features
        curvature = (signed_features.T * (weights * wrong * (1 - wrong))) @ signed_features
        step = np.linalg.lstsq(curvature, descent)[0]
        if descent @ step < 1e-14:
            return np.asarray(coefficients + step)
        current = loss(coefficients)
        while loss(coefficients + step) > current:
            step /= 2
        coefficients = coefficients + step
    return coefficients
