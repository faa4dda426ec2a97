"""Maps from rows to features. Each works in the core, so that identical rows stay identical."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from cdm._engine.projection import centred, project, squares
from cdm._util.types import Array, Doubles, Indices

_QUANTILES = 64
_MOST_LANDMARKS = 256
# A map is saved, so it holds only what this many classes share, or all of them if they are fewer.
_CLASSES_MIXED = 5
# Far beyond the training rows, a feature says no more than that.
_FARTHEST = 1e3


@dataclass(frozen=True)
class Scaling:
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

    def __call__(self, rows: Array) -> Doubles:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.where(self.factors > 0, centred(rows, self.mean) * self.factors, 0)
        return np.asarray(scaled.clip(-_FARTHEST, _FARTHEST))


@dataclass(frozen=True)
class Network:
    """One hidden layer of rectified units, and outputs of unit length."""

    scaling: Scaling
    hidden: Array
    """``(h, d)``"""
    hidden_bias: Array
    output: Array
    """``(r, h)``"""

    def __call__(self, rows: Array) -> Doubles:
        units = project(self.scaling(rows), self.hidden.astype(np.float64)) + self.hidden_bias
        features = project(np.maximum(units, 0), self.output.astype(np.float64))
        lengths = np.sqrt(squares(features, np.ones(features.shape[1])))
        return np.asarray(features / np.maximum(lengths, 1e-12)[:, None])


@dataclass(frozen=True)
class Ranks:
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

    def __call__(self, rows: Array) -> Doubles:
        levels = np.linspace(-self.reach, self.reach, _QUANTILES)
        out = np.array(rows.T, float, order="C")
        for column, quantiles in zip(out, self.quantiles, strict=True):
            values, tie = np.unique(quantiles, return_inverse=True)
            scores = np.bincount(tie, levels) / np.bincount(tie)
            # A little way beyond the training range the map still rises.
            slope = (scores[-1] - scores[0]) / (values[-1] - values[0]) if len(values) > 1 else 0
            # In a column that is nearly always the same, the few other values must stay small too.
            damping = 1 - (np.bincount(tie).max() / _QUANTILES) ** 4
            beyond = np.tanh((column - column.clip(values[0], values[-1])) * slope) / 2
            column[:] = damping * (np.interp(column, values, scores) + beyond)
        return np.ascontiguousarray(out.T)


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
class Kernel:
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

    def __call__(self, rows: Array) -> Doubles:
        scaled, ones = self.scaling(rows), np.ones(rows.shape[1])
        distances = squares(scaled, ones)[:, None] - 2 * project(scaled, self.landmarks)
        distances += squares(self.landmarks, ones)
        return project(np.exp(-self.sharpness * distances), self.mixing)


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
