"""Maps from rows to features. Each works in the core, so that identical rows stay identical."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from cdm._engine.projection import centred, project, squares
from cdm._util.types import Array, Doubles

_QUANTILES = 64
_MOST_LANDMARKS = 256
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
    def of(cls, rows: Array) -> Self:
        reach = float(scipy.special.ndtri(1 - max(0.5 / len(rows), 2e-3)))
        shares = scipy.special.ndtr(np.linspace(-reach, reach, _QUANTILES))
        places = (shares * (len(rows) - 1)).round().astype(np.int64)
        return cls(np.sort(np.array(rows.T, np.float64, order="C"))[:, places], reach)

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


@dataclass(frozen=True)
class Kernel:
    """Nyström's features of a Gaussian kernel."""

    scaling: Scaling
    landmarks: Doubles
    """``(m, d)`` means of a few scaled rows each, so that no training row is kept."""
    sharpness: float
    mixing: Doubles
    """``(r, m)``"""

    @classmethod
    def of(cls, rows: Array, codes: Array, seed: int) -> Self:
        """``rows`` come class by class."""
        scaling, count = Scaling.of(rows), min(_MOST_LANDMARKS, len(rows) // 2)
        firsts = np.random.default_rng(seed).choice(len(rows) - 1, count, replace=False)
        seconds = np.where(codes[firsts + 1] == codes[firsts], firsts + 1, firsts - 1)
        landmarks = (scaling(rows[firsts]) + scaling(rows[seconds])) / 2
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
