"""Building the core's steps from rows to features, and running a batch through them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._core.rows.projection import Projection
from cdm._core.rows.steps import Chain, Joined, Scaled, Squares, Step, Taken
from cdm._engine.projection import slabs_of
from cdm._util.types import Array, Doubles


def features_of(step: Step, rows: Array) -> Doubles:
    """For rows of any type and layout."""
    out = np.empty((len(rows), step.width))
    for slab, clean, threads in slabs_of(rows, step.cost):
        step.fill(clean, out[slab], threads)
    return out


def _doubles(values: Array) -> Doubles:
    return np.ascontiguousarray(values, np.float64)


def scaled(mean: Array, factors: Array | float, limit: float = np.inf) -> Step:
    """``(row - mean) * factors``, no larger in size than the limit."""
    return Scaled(_doubles(mean), _doubles(np.broadcast_to(factors, mean.shape)), -limit, limit)


def rectified(bias: Array) -> Step:
    """``max(row + bias, 0)``"""
    return Scaled(-_doubles(bias), np.ones(len(bias)), 0, np.inf)


def projected(directions: Array) -> Step:
    """``directions @ row``"""
    width, depth = directions.shape
    return Projection(np.zeros(depth), _doubles(directions), None, np.empty((0, width)))


def summed_squares(weights: Array, constants: Array | float = 0.0) -> Step:
    """``weights @ row**2 + constants``, for one row of weights or several."""
    table = _doubles(np.atleast_2d(weights))
    return Squares(table, _doubles(np.broadcast_to(constants, len(table))))


def constant(value: float, count: int = 1) -> Step:
    return summed_squares(np.empty((count, 0)), value)


def taken(start: int, stop: int) -> Step:
    return Taken(np.arange(start, stop))


@dataclass(frozen=True)
class Embedding:
    """The query side of a bilinear score, before calibration, for single rows."""

    features: Step
    """From a row to its vector, followed by whatever else its biases need."""
    depth: int
    biases: Step
    """From those features to a bias against the entries of each size."""
    rounds_first: bool = True
    """Whether the biases are those of the vector as it is stored."""

    def after(self, step: Step) -> Self:
        return type(self)(Chain(step, self.features), self.depth, self.biases, self.rounds_first)

    @classmethod
    def weighted_sum(
        cls, parts: Sequence[Self], weights: Doubles, offset: float, rounds_first: bool
    ) -> Self:
        """The vectors side by side, and the weighted sum of the biases."""
        is_rest = np.concatenate([np.arange(own.features.width) >= own.depth for own in parts])
        order = np.argsort(is_rest, kind="stable")
        features = Chain(Joined(*(own.features for own in parts)), Taken(order))
        places = np.split(np.argsort(order), np.cumsum([own.features.width for own in parts])[:-1])
        each = (Chain(Taken(own), part.biases) for own, part in zip(places, parts, strict=True))
        count = parts[0].biases.width
        # Multiplying and adding in separate steps rounds as NumPy does.
        weighted = scaled(np.zeros(count * len(parts)), weights.repeat(count))
        summed = projected(np.tile(np.eye(count), len(parts)))
        biases = Chain(Joined(*each), weighted, summed, scaled(np.full(count, -offset), 1.0))
        return cls(features, sum(own.depth for own in parts), biases, rounds_first)
