"""What the training rows were like, to notice rows from another scale, extractor or domain.

A model answers with confidence whatever it is given. Three numbers describe a row: its length, its
distance from the mean in deviations, and the share of that distance that lies along the main
directions of the training rows. A row with a number beyond the limits is *unusual*, and gives no
evidence for a match. A batch whose typical row is merely rare gets a warning.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cdm._core.rows.steps import Chain, Joined, Step
from cdm._engine.compiled import compiled
from cdm._engine.steps import features_of, projected, scaled, summed_squares
from cdm._util.types import Array, Doubles, Indices, Mask, Rows
from cdm._util.warn import warn

_LEAST_ROWS, _MOST_ROWS, _ROWS_FOR_THE_LIMITS, _ROWS_JUDGED = 20, 1000, 20_000, 32
_MOST_AXES = 40
# Rows of one class vary in few directions. It takes this many rows and columns to judge those.
_ROWS_FOR_DIRECTIONS, _COLUMNS_FOR_DIRECTIONS = 16, 64
_LEVELS = [0, 0.02, 0.4, 0.98, 1]
# With fewer columns, short rows are ordinary.
_LEAST_COLUMNS = 8
# How far a usual row's number may lie beyond all those of the training rows, as a factor. Narrower
# margins would deny some new classes their matches, and wider ones let more foreign rows match.
_NARROWEST, _WIDEST = 1.5, 3.0
# Likewise for a batch's typical row, before there is a warning.
_MARGINS = np.array([1.6, 3.0, 2.0])
_CAUSES = (
    "the length of {0} is {1:.3g}, where training rows had {2:.3g} to {3:.3g}",
    "{0} is {1:.3g} deviations from the mean, and training rows were {2:.3g} to {3:.3g}",
    "the rows do not vary in the directions that the training rows did",
)
_REMEDY = (
    "Use the same extractor and scaling as in training; for a new domain, call recalibrate, or "
    "fit on rows of that domain."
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
    limits: Doubles | None = None
    """``(2, 3)`` the least and the most that each number can be in a usual row."""

    @classmethod
    def of(cls, rows: Rows, codes: Indices | None = None) -> Self | None:
        """None unless the rows are dense, and enough."""
        if not _is_dense(rows) or len(rows) < _LEAST_ROWS:
            return None
        chosen = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).astype(np.int64)
        sample = np.asarray(rows[chosen], np.float64)
        classes = np.unique(chosen if codes is None else codes[chosen], return_inverse=True)[1]
        many = rows[:: len(rows) // _ROWS_FOR_THE_LIMITS + 1]
        with np.errstate(all="ignore"):
            mean, deviations = sample.mean(axis=0), sample.std(axis=0)
            varying = sample.max(axis=0) > sample.min(axis=0)
            if not varying.any() or not np.isfinite(deviations).all() or not deviations.any():
                return None
            # A column that is nearly always the same must not dominate the distance.
            weights = varying / np.maximum(deviations, np.median(deviations[varying]))
            # The directions come from some classes, so that the others show what new ones do.
            axes = _main_directions((sample[classes % 2 == 0] - mean) * weights)
            zeros = bool(sample.shape[1] < 4 or not many.any(axis=1).all())
            usual = cls(mean, weights, axes, np.empty(0), zeros)
            levels = np.quantile(usual.numbers(many, directed=False), _LEVELS, axis=0)
        if np.count_nonzero(varying) < _LEAST_COLUMNS:
            levels[:3, 1] = 0
        levels[:3, 2] = 0
        if varying.sum() >= _COLUMNS_FOR_DIRECTIONS and classes.max() >= 9 and len(sample) >= 200:
            of_new = np.quantile(usual.numbers(sample[classes % 2 == 1])[:, 2], _LEVELS[:3])
            # Rows that vary alike in all directions have no main ones.
            levels[:3, 2] = of_new * (of_new[1] > 1.2 * axes.shape[1] / varying.sum())
        return replace(usual, levels=levels, limits=_limits(levels, int(classes.max()) + 1))

    def numbers(self, rows: Array, directed: bool = True) -> Doubles:
        """``(n, 3)``. Unless ``directed``, the third is 1."""
        sums = features_of(self._directed_sums() if directed else self._sums(), rows)
        numbers = np.ones((len(rows), 3))
        numbers[:, :2] = np.sqrt(sums[:, :2] / [1, len(self.mean)])
        if directed:
            with np.errstate(invalid="ignore"):
                numbers[:, 2] = sums[:, 2] / (sums[:, 1] + 1e-300)
        return numbers

    @compiled
    def _sums(self) -> Step:
        distance = Chain(scaled(self.mean, 1.0), summed_squares(np.square(self.weights)))
        return Joined(summed_squares(self.weights > 0), distance)

    @compiled
    def _directed_sums(self) -> Step:
        along = projected(self.axes.T * self.weights)
        total = summed_squares(np.ones(along.width))
        return Joined(self._sums(), Chain(scaled(self.mean, 1.0), along, total))

    @compiled
    def guard(self) -> tuple[Step, Doubles, bool]:
        """As an `Intake` takes it: rows that pass are not unusual, and a few need no warning."""
        quiet = np.array([self.levels[0] / _MARGINS, self.levels[-1] * _MARGINS])
        if self.limits is not None:
            quiet = quiet.clip(*self.limits)
        with np.errstate(over="ignore"):
            quiet[:, :2] = np.square(quiet[:, :2]) * [1, len(self.mean)]
        # What lies on a limit is left to the rounding of `check` and `unusual`.
        quiet *= [[1 + 1e-9], [1 - 1e-9]]
        return self._directed_sums() if quiet[0, 2] > 0 else self._sums(), quiet, not self.zeros

    def unusual(self, rows: Rows) -> Mask | None:
        """None for a measure from a file that was saved with no limits."""
        if self.limits is None:
            return None
        if not _is_dense(rows) or not len(rows):
            return np.zeros(rows.shape[0], bool)
        unusual = np.asarray(self._beyond(self.numbers(rows, self.limits[0, 2] > 0)).any(axis=1))
        unusual[self._blank(rows)] = True
        return unusual

    def _beyond(self, numbers: Doubles) -> Mask:
        if self.limits is None:
            return np.zeros(numbers.shape, bool)
        return np.asarray((numbers < self.limits[0]) | (numbers > self.limits[1]))

    def _blank(self, rows: Array) -> Indices:
        """The rows of zeros, unless those are ordinary."""
        if self.zeros:
            return np.empty(0, np.int64)
        suspects = np.flatnonzero(rows[:, self.weights.argmax()] == 0)
        return np.asarray(suspects[~rows[suspects].any(axis=1)])

    def check(self, rows: Rows, name: str, strictness: int = 0) -> None:
        """A ``strictness`` of 1 also warns of rows that are merely rare, and 2 of uncommon ones."""
        if not _is_dense(rows) or not len(rows):
            return
        fate = "give no evidence for a match" if self.limits is not None else "may match wrongly"
        if len(blank := self._blank(rows)):
            warn(
                f"{name} has {len(blank):,} row(s) of zeros, as row {blank[0]}, and no training "
                f"row was so. They {fate}. If an extractor failed on them, leave them out."
            )
            return
        step = -(-len(rows) // _ROWS_JUDGED)
        numbers = self.numbers(rows[::step], self.levels[2, 2] > 0)
        if step == 1 and not strictness and self._are_common(numbers):
            return
        typical = np.sort(numbers, axis=0)[len(numbers) // 2]
        if (rare := self._rare(typical, len(rows), strictness)).any():
            is_beyond = self._beyond(typical).any()
            effect = f"Such rows {fate}" if is_beyond else "Their probabilities may not hold"
            warn(
                f"{name} is unlike the rows that the measure was fitted on: "
                f"{self._cause('a typical row', typical, rare)}. {effect}. {_REMEDY}"
            )
            return
        numbers = numbers if step == 1 else self.numbers(rows, directed=False)
        if len(found := np.flatnonzero((beyond := self._beyond(numbers)[:, :2]).any(axis=1))):
            cause = self._cause(f"row {found[0]}", numbers[found[0]], beyond[found[0]])
            warn(
                f"Part of {name} is unlike the rows that the measure was fitted on: {cause}. "
                f"{len(found):,} such row(s) {fate}. Check them for failed extractions, and for "
                "codes that stand for missing values."
            )

    def _are_common(self, numbers: Doubles) -> bool:
        """A quick way out for most small batches."""
        return bool(((numbers >= self.levels[1]) & (numbers <= self.levels[-1])).all())

    def _rare(self, typical: Doubles, n_rows: int, strictness: int) -> Mask:
        """Which numbers of a batch's typical row set it apart from the training rows."""
        least, low, common, high, most = self.levels
        rare: Mask = (typical * _MARGINS < least) | (typical > most * _MARGINS)
        if n_rows >= _ROWS_FOR_DIRECTIONS:
            rare[2] = typical[2] < (0.9 * low[2], low[2], common[2])[strictness]
        if strictness:
            rare[:2] |= ((typical < 0.8 * low) | (typical > 1.25 * high))[:2]
        # Rows that are centred on zero can be as short as they like.
        short = len(self.mean) >= _LEAST_COLUMNS or least[0] > most[0] / 3
        rare[0] &= short or typical[0] > least[0]
        return rare

    def _cause(self, row: str, numbers: Doubles, odd: Mask) -> str:
        which = int(odd.argmax())
        return _CAUSES[which].format(row, numbers[which], *self.levels[[0, -1], which])


def _limits(levels: Doubles, n_classes: int) -> Doubles:
    least, most = levels[0], levels[-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        spreads = np.nan_to_num(most / least, nan=np.inf)
    # A number that varies widely needs a wide margin. The third is a share, and cannot vary far.
    margins = np.r_[spreads[:2].clip(_NARROWEST, _WIDEST), _NARROWEST]
    # The fewer the classes, the further a new one may lie beyond them all.
    margins **= 1 + 4 / n_classes
    limits = np.array([least / margins, most * margins])
    # One that varies more than that, as in few columns, can come as near zero as it likes.
    limits[0, :2] *= spreads[:2] < _WIDEST
    return limits


def _is_dense(rows: Rows) -> bool:
    return isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf"


def _main_directions(centred: Doubles) -> Doubles:
    """Roughly, by a few steps of subspace iteration."""
    count = max(min(_MOST_AXES, centred.shape[1] // 4), 1)
    axes = np.random.default_rng(0).normal(size=(centred.shape[1], count))
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return np.ascontiguousarray(axes)
