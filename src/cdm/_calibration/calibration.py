"""The map from raw scores to log ratios that can be trusted: a line, then perhaps a curve."""

from dataclasses import dataclass

import numpy as np

from cdm._util.types import Array, Doubles, Floats, Indices


@dataclass(frozen=True)
class Curve:
    """A piecewise-linear map that never falls."""

    knots: Doubles
    """``(k,)`` ascending."""
    values: Doubles
    """``(k,)`` at the knots."""
    slopes: Doubles
    """``(k + 1,)`` before the first knot, between the knots, and after the last."""

    def __call__(self, scores: Floats) -> Doubles:
        mapped = np.interp(scores, self.knots, self.values)
        if self.slopes[0]:
            mapped += self.slopes[0] * np.minimum(scores - self.knots[0], 0)
        if self.slopes[-1]:
            mapped += self.slopes[-1] * np.maximum(scores - self.knots[-1], 0)
        return np.asarray(mapped)


@dataclass(frozen=True)
class Calibration:
    """Scales and offsets for a few set sizes, interpolated between them and constant beyond."""

    sizes: Indices
    """``(k,)`` ascending from 1."""
    scales: Doubles
    """``(k, k)`` symmetric and positive."""
    offsets: Doubles
    """``(k, k)`` symmetric."""
    curve: Curve | None = None
    """Strictly increasing. It follows the scale and the offset, and serves every size."""

    @property
    def gain(self) -> float:
        """The most by which it magnifies a rounding error."""
        return float(self.scales.max() * (self.curve.slopes.max() if self.curve else 1))

    def affine(self, query_size: int, entry_sizes: Array) -> tuple[Doubles, Doubles]:
        """Return the scale and the offset for a query against entries, shaped as `entry_sizes`."""
        if query_size == 1 and entry_sizes.shape == (1,) and entry_sizes[0] == 1:
            return self.scales[0, :1], self.offsets[0, :1]  # The usual case, ten times as fast.
        knots = np.log(self.sizes)
        weights = [np.interp(np.log(query_size), knots, row) for row in np.eye(len(knots))]
        positions = np.log(np.asarray(entry_sizes, dtype=np.float64))
        return (
            np.interp(positions, knots, np.dot(weights, self.scales)),
            np.interp(positions, knots, np.dot(weights, self.offsets)),
        )
