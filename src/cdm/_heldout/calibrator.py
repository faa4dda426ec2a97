"""Fitting a calibration to the scores of held-out classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from cdm._calibration.calibration import Calibration
from cdm._calibration.caution import doubt_of_new_classes
from cdm._calibration.curve import fit_curve
from cdm._calibration.line import Line, fit_line, warn_if_useless
from cdm._calibration.trials import Trials
from cdm._heldout.dimension import concentration
from cdm._heldout.sampler import positions_in_class, rows_a_class
from cdm._util.types import Floats, Indices

_SET_SIZES = (1, 2, 5, 15)
_MAX_SETS_A_SIDE = 600
_MAX_SETS_A_CLASS = 30
# For each factor of e in the sizes: the least share by which a match's support must grow, and
# the nats that an extrapolated line adds, which is what one telling direction gives.
_LEAST_RISE, _EXTRAPOLATED_RISE = 0.15, 0.5
# How raw scores grow with the sizes, as a power, when single rows are all there is to go by.
_USUAL_GROWTH = 0.7


@dataclass(frozen=True)
class HeldOut:
    """Labelled rows that a measure has not been trained on, and a way to score them."""

    codes: Indices
    """The class of each row. Sets take a class's rows in order, so shuffle them, as folds do."""
    score: Callable[[Indices, Indices], Floats]
    """``score(queries, entries)`` gives the raw scores, one row a query and one column an entry.
    Each side is ``(n_sets, size)``: the rows of each set, as positions in `codes`."""


@dataclass(frozen=True)
class _Cell:
    """The line for one pair of set sizes."""

    line: Line
    size: float
    """The harmonic mean of the two, which sets the noise of their difference."""
    typical_match: float
    """The median raw score of the matches."""

    @property
    def support(self) -> float:
        return self.line.scale * self.typical_match + self.line.offset


def fit_calibration(
    held_out: Iterable[HeldOut],
    *,
    sets: bool = True,
    curve_for: int | None = None,
    most_directions: float = np.inf,
) -> Calibration:
    """Fit a line for each pair of set sizes that the classes can fill, and extrapolate the rest.

    With ``sets=False`` only single rows are scored, and their map serves every size. A curve is
    added if ``curve_for`` gives the number of classes that it may draw on. Its caution counts the
    directions in which a class varies, up to ``most_directions``.
    """
    sizes = _SET_SIZES if sets else _SET_SIZES[:1]
    pairs = list(combinations_with_replacement(range(len(sizes)), 2))
    draws: dict[tuple[int, int], list[Trials]] = {pair: [] for pair in pairs}
    concentrations = []
    for part in held_out:
        if curve_for:
            concentrations.append(concentration(part.score, part.codes))
        for small, large in pairs:
            if draw := _draw(part, sizes[small], sizes[large]):
                draws[small, large].append(draw)
    if not draws[0, 0]:
        raise ValueError(
            "Calibration needs pairs of one class and pairs of two, but y gives only one kind. "
            "Pass at least two classes, one of them with two rows or more."
        )
    singles, maps = Trials.pooled(draws[0, 0]), np.empty((2, len(sizes), len(sizes)))
    cells: dict[tuple[int, int], _Cell] = {}
    for small, large in pairs:
        size = 2 / (1 / sizes[small] + 1 / sizes[large])
        smaller = [cell for (i, j), cell in cells.items() if i <= small and j <= large]
        # A size that only the few largest classes reach would be calibrated to those alone.
        if 5 * sum(draw.n_classes for draw in draws[small, large]) >= singles.n_classes:
            cells[small, large] = _fitted(Trials.pooled(draws[small, large]), size, smaller)
            line = cells[small, large].line
        else:
            line = _extrapolated(size, cells[0, 0], max(smaller, key=lambda cell: cell.size))
        maps[:, small, large] = maps[:, large, small] = line.scale, line.offset
    warn_if_useless(line := cells[0, 0].line)
    curve = None
    if curve_for:
        dimension = min(1 / float(np.mean(concentrations)), most_directions)
        doubt = doubt_of_new_classes(curve_for, dimension)
        curve = fit_curve(singles, line, curve_for, doubt)
    return Calibration(np.array(sizes, dtype=np.int64), maps[0].copy(), maps[1].copy(), curve)


def _fitted(trials: Trials, size: float, smaller: list[_Cell]) -> _Cell:
    """More rows must give more support. Few errors leave the slope too loose to show that."""
    cell = _Cell(line := fit_line(trials), size, float(trials.same.hardest(0.5)))
    if not smaller or line.useless or cell.support < 1:
        return cell
    least = max(other.support * (size / other.size) ** _LEAST_RISE for other in smaller)
    factor = float(np.clip(least / cell.support, 1, 2))
    return replace(cell, line=Line(factor * line.scale, factor * line.offset))


def _extrapolated(size: float, singles: _Cell, nearest: _Cell) -> Line:
    """Raw scores overstate what more rows add: on real data, about half of their growth holds."""
    growth = _USUAL_GROWTH
    if nearest is not singles and singles.support > 0:
        reached = singles.line.scale * nearest.typical_match + singles.line.offset
        growth = min(np.log(max(reached / singles.support, 1)) / np.log(nearest.size), 1)
    more, line = size / nearest.size, nearest.line
    rise = 0 if line.useless else _EXTRAPOLATED_RISE * np.log(more)
    return Line(line.scale * more ** (-growth / 2), line.offset + rise)


def _draw(part: HeldOut, query_size: int, entry_size: int) -> Trials | None:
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
    n_classes = len(np.unique(codes[queries[query, 0]]))
    return Trials.of(scores[query, entry], scores[~same_class], n_classes)


def _cut_sets(codes: Indices, positions: Indices, size: int) -> Indices:
    """Return ``(n_sets, size)`` rows: runs of consecutive positions within a class."""
    available = np.bincount(codes) // size
    n_sets = np.minimum(available, rows_a_class(available, _MAX_SETS_A_SIDE, _MAX_SETS_A_CLASS))
    n_sets[np.cumsum(n_sets) > 2 * _MAX_SETS_A_SIDE] = 0
    rows = np.flatnonzero(positions < size * n_sets[codes])
    return rows[np.lexsort((positions[rows], codes[rows]))].reshape(-1, size)
