"""Maps from rows to features. Each works in the core, so that identical rows stay identical."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from cdm._core.rows.steps import Chain, Interpolated, Joined, Radial, Step, UnitLength
from cdm._engine import steps
from cdm._engine.compiled import compiled
from cdm._engine.projection import project, squares
from cdm._util.types import Array, Doubles, Indices

_QUANTILES = 64
_MOST_LANDMARKS = 256
# A map is saved, so it holds only what this many classes share, or all of them if they are fewer.
_CLASSES_MIXED = 5
# Far beyond the training rows, a feature says no more than that.
_FARTHEST = 1e3


class _Map(ABC):
    @abstractmethod
    def step(self) -> Step: ...

    def __call__(self, rows: Array) -> Doubles:
        return steps.features_of(self.step(), rows)


@dataclass(frozen=True)
class Scaling(_Map):
    """To a mean square of one: column by column if their units differ, and otherwise together."""

    mean: Doubles
    factors: Doubles

    @classmethod
    def of(cls, rows: Array) -> Self:
        variances, varying = rows.var(axis=0, dtype=np.float64), rows.max(axis=0) > rows.min(axis=0)
        if not varying.any():
            raise ValueError("Every row of X is the same. Pass features that vary.")
        level = variances[varying].mean()
        mixed = rows.shape[1] <= 64 or level > 10 * np.median(variances[varying])
        factors = varying / np.sqrt(np.where(varying & mixed, variances, level))
        return cls(rows.mean(axis=0, dtype=np.float64), factors)

    def step(self) -> Step:
        return steps.scaled(self.mean, self.factors, _FARTHEST)


@dataclass(frozen=True)
class Network(_Map):
    """One hidden layer of rectified units, and outputs of unit length."""

    scaling: Scaling
    hidden: Array
    """``(h, d)``"""
    hidden_bias: Array
    output: Array
    """``(r, h)``"""

    @compiled
    def step(self) -> Step:
        return Chain(
            self.scaling.step(),
            steps.projected(self.hidden),
            steps.rectified(self.hidden_bias),
            steps.projected(self.output),
            UnitLength(len(self.output), 1e-12),
        )


@dataclass(frozen=True)
class Ranks(_Map):
    """Each column made normal: a value goes to the normal score of its rank in training."""

    quantiles: Doubles
    """``(d, q)`` at evenly spaced normal scores."""
    reach: float
    """The last of those scores."""

    @classmethod
    def of(cls, rows: Array, codes: Indices) -> Self:
        reach = float(scipy.special.ndtri(1 - max(0.5 / len(rows), 2e-3)))
        shares = scipy.special.ndtr(np.linspace(-reach, reach, _QUANTILES))
        places = (shares * (len(rows) - 1)).round().astype(np.int64)
        columns = np.array(rows.T, np.float64, order="C")
        return cls(np.array([_blurred(column, codes)[places] for column in columns]), reach)

    @compiled
    def step(self) -> Step:
        knots, levels = self.quantiles, np.linspace(-self.reach, self.reach, _QUANTILES)
        # Equal quantiles share the mean of their scores.
        ties = (np.diff(knots, prepend=-np.inf) > 0).cumsum() - 1
        counts = np.bincount(ties)[ties].reshape(knots.shape)
        sums = np.bincount(ties, np.tile(levels, len(knots)))[ties].reshape(knots.shape)
        scores, ranges = sums / counts, np.ptp(knots, axis=1)
        # A little way beyond the training range the map still rises.
        slopes = np.ptp(scores, axis=1) / np.where(ranges > 0, ranges, 1)
        # In a column that is nearly always the same, the few other values must stay small too.
        damping = 1 - (counts.max(axis=1) / _QUANTILES) ** 4
        return Interpolated(knots.copy(), damping[:, None] * scores, slopes, damping / 2)


def _blurred(values: Doubles, codes: Indices) -> Doubles:
    """In ascending order, each as the mean of a run of five. A class counts a value once."""
    order = np.lexsort((codes, values))
    values, codes = values[order], codes[order]
    is_new = np.r_[True, (np.diff(values) != 0) | (np.diff(codes) != 0)]
    distinct, length = values[is_new], min(_CLASSES_MIXED, int(codes.max()) + 1)
    runs = np.minimum(np.arange(len(distinct)) // length, max(len(distinct) // length - 1, 0))
    # From each run's first value, so that a value that the whole run shares stays exact.
    firsts = distinct[::length][: runs[-1] + 1]
    means = firsts + np.bincount(runs, distinct - firsts[runs]) / np.bincount(runs)
    return np.asarray(means[runs[is_new.cumsum() - 1]])


@dataclass(frozen=True)
class Kernel(_Map):
    """Nyström's features of a Gaussian kernel."""

    scaling: Scaling
    landmarks: Doubles
    """``(m, d)`` means of scaled rows from five classes each, so that no row is kept."""
    sharpness: float
    mixing: Doubles
    """``(r, m)``"""

    @classmethod
    def of(cls, rows: Array, codes: Array, seed: int) -> Self:
        """``rows`` come class by class."""
        scaling, count = Scaling.of(rows), min(_MOST_LANDMARKS, len(rows) // 2)
        scaled, rng = scaling(rows), np.random.default_rng(seed)
        seeds = scaled[rng.choice(len(rows), count, replace=False)]
        landmarks = _mixed_near(seeds, scaled, codes)
        # Averaging draws them inwards, where they would not reach the outer rows.
        landmarks *= np.sqrt(np.square(seeds).sum() / max(np.square(landmarks).sum(), 1e-12))
        distances = scipy.spatial.distance.cdist(landmarks, landmarks, "sqeuclidean")
        sharpness = 1 / max(float(np.median(distances)), 1e-6)
        values, vectors = np.linalg.eigh(np.exp(-sharpness * distances))
        kept = values > 1e-6 * values[-1]
        return cls(
            scaling, landmarks, sharpness, (vectors[:, kept] / np.sqrt(values[kept])).T.copy()
        )

    @compiled
    def step(self) -> Step:
        ones = np.ones(self.landmarks.shape[1])
        return Chain(
            self.scaling.step(),
            Joined(steps.summed_squares(ones), steps.projected(self.landmarks)),
            Radial(squares(self.landmarks, ones), self.sharpness),
            steps.projected(self.mixing),
        )


def _mixed_near(seeds: Doubles, rows: Doubles, codes: Indices) -> Doubles:
    """For each seed, the mean of the nearest row in each of the nearest classes."""
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    ends, lengths = np.r_[starts[1:], len(rows)], squares(rows, np.ones(rows.shape[1]))
    means = np.empty_like(seeds)
    for place, distances in enumerate(lengths - 2 * project(seeds, rows)):
        classes = np.argsort(np.minimum.reduceat(distances, starts), kind="stable")
        nearest = [
            starts[own] + distances[starts[own] : ends[own]].argmin()
            for own in classes[:_CLASSES_MIXED]
        ]
        means[place] = rows[nearest].mean(axis=0)
    return means
