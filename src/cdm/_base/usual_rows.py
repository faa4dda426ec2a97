"""What the training rows were like, to warn of rows from another scale, extractor or domain.

A measure answers with confidence whatever it is given. Three numbers describe a row: its length,
its distance from the mean in deviations, and the share of that distance that lies along the main
directions of the training rows. Only their medians over a sample are judged, so this costs little.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cdm._util.types import Array, Doubles, Indices, Rows
from cdm._util.warn import warn

_LEAST_ROWS, _MOST_ROWS, _ROWS_JUDGED = 20, 1000, 32
_MOST_AXES = 40
# Rows of one class vary in few directions. It takes this many rows and columns to judge those.
_ROWS_FOR_DIRECTIONS, _COLUMNS_FOR_DIRECTIONS = 16, 64
_LEVELS = [0, 0.02, 0.4, 0.98, 1]
# With fewer columns, short rows are ordinary.
_LEAST_COLUMNS = 8
# How far each number may lie beyond all those of the training rows, as a factor.
_MARGINS = 1.6, 3.0, 2.0
_CAUSES = (
    "the length of a typical row is {0:.3g}, where training rows had {1:.3g} to {2:.3g}",
    "a typical row is {0:.3g} deviations from the mean, and training rows were {1:.3g} to {2:.3g}",
    "the rows do not vary in the directions that the training rows did",
)


@dataclass(frozen=True)
class UsualRows:
    mean: Doubles
    weights: Doubles
    """``(d,)`` one over each column's deviation; zero for a constant one."""
    axes: Doubles
    """``(d, a)`` the main directions, orthonormal."""
    levels: Doubles
    """``(5, 3)`` the quantiles `_LEVELS` of each of the three numbers."""
    zeros: bool
    """Whether a row of zeros is ordinary."""

    @classmethod
    def of(cls, rows: Rows, codes: Indices | None = None) -> Self | None:
        """None unless the rows are dense, and enough."""
        if not _is_dense(rows) or len(rows) < _LEAST_ROWS:
            return None
        chosen = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).astype(np.int64)
        sample = np.asarray(rows[chosen], np.float64)
        classes = np.unique(chosen if codes is None else codes[chosen], return_inverse=True)[1]
        with np.errstate(all="ignore"):
            mean, deviations = sample.mean(axis=0), sample.std(axis=0)
            varying = sample.max(axis=0) > sample.min(axis=0)
            if not varying.any() or not np.isfinite(deviations).all() or not deviations.any():
                return None
            # A column that is nearly always the same must not dominate the distance.
            weights = varying / np.maximum(deviations, np.median(deviations[varying]))
            # The directions come from some classes, so that the others show what new ones do.
            axes = _main_directions((sample[classes % 2 == 0] - mean) * weights)
            zeros = sample.shape[1] < 4 or not sample.any(axis=1).all()
            numbers = cls(mean, weights, axes, np.empty(0), zeros).numbers(sample)
            levels = np.quantile(numbers, _LEVELS, axis=0)
        if np.count_nonzero(varying) < _LEAST_COLUMNS:
            levels[:3, 1] = 0
        levels[:3, 2] = 0
        if varying.sum() >= _COLUMNS_FOR_DIRECTIONS and classes.max() >= 9 and len(sample) >= 200:
            of_new = np.quantile(numbers[classes % 2 == 1, 2], _LEVELS[:3])
            # Rows that vary alike in all directions have no main ones.
            levels[:3, 2] = of_new * (of_new[1] > 1.2 * axes.shape[1] / varying.sum())
        levels[3:, 2] = 1
        return cls(mean, weights, axes, levels, bool(zeros))

    def numbers(self, rows: Array, directed: bool = True) -> Doubles:
        """Unless ``directed``, the third is 1."""
        sample, numbers = np.asarray(rows, np.float64), np.ones((3, len(rows)))
        scaled = (sample - self.mean) * self.weights
        np.vecdot(np.square(sample), self._varying, out=numbers[0])
        np.vecdot(scaled, scaled, out=numbers[1])
        if directed:
            along = scaled @ self.axes
            np.divide(np.vecdot(along, along), numbers[1] + 1e-300, out=numbers[2])
        numbers[1] /= len(self.mean)
        np.sqrt(numbers[:2], out=numbers[:2])
        return numbers.T

    @cached_property
    def _varying(self) -> Doubles:
        return (self.weights > 0).astype(np.float64)

    def check(self, rows: Rows, name: str, strictness: int = 0) -> None:
        """A ``strictness`` of 1 also warns of rows that are merely rare, and 2 of uncommon ones."""
        if not _is_dense(rows) or not len(rows):
            return
        if not self.zeros:
            blank = (rows[:, self.weights.argmax()] == 0).nonzero()[0]
            if len(blank) and len(blank := blank[~rows[blank].any(axis=1)]):
                warn(
                    f"{name} has {len(blank):,} row(s) of zeros, as row {blank[0]}, and no "
                    "training row was so. They will all match each other. If an extractor failed "
                    "on them, leave them out."
                )
                return
        least, low, common, high, most = self.levels.tolist()
        with np.errstate(all="ignore"):
            numbers = self.numbers(rows[:: -(-len(rows) // _ROWS_JUDGED)], common[2] > 0)
        numbers.sort(axis=0)
        typical = numbers[len(numbers) // 2].tolist()
        unusual = [
            typical[i] * margin < least[i] or typical[i] > most[i] * margin
            for i, margin in enumerate(_MARGINS)
        ]
        if len(rows) >= _ROWS_FOR_DIRECTIONS:
            unusual[2] = typical[2] < (0.9 * low[2], low[2], common[2])[strictness]
        for i in range(2 if strictness else 0):
            unusual[i] |= not 0.8 * low[i] <= typical[i] <= 1.25 * high[i]
        # Rows that are centred on zero can be as short as they like.
        short = len(self.mean) >= _LEAST_COLUMNS or least[0] > most[0] / 3
        unusual[0] &= short or typical[0] > least[0]
        if any(unusual):
            which = unusual.index(True)
            cause = _CAUSES[which].format(typical[which], least[which], most[which])
            warn(
                f"{name} is unlike the rows that the measure was fitted on: {cause}. Scores may "
                "be confident and wrong. Use the same extractor and scaling as in training; for "
                "a new domain, call recalibrate, or fit on rows of that domain."
            )


def _is_dense(rows: Rows) -> bool:
    return isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf"


def _main_directions(centred: Doubles) -> Doubles:
    """Roughly, by a few steps of subspace iteration."""
    count = max(min(_MOST_AXES, centred.shape[1] // 4), 1)
    axes = np.random.default_rng(0).normal(size=(centred.shape[1], count))
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return np.ascontiguousarray(axes)
