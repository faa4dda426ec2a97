"""An affine map from raw scores to log ratios that can be trusted, by the sizes of the two sets."""

from dataclasses import dataclass

import numpy as np

from cdm._util.types import Array, Doubles, Indices


@dataclass(frozen=True)
class Calibration:
    """Scales and offsets for a few set sizes, interpolated between them and constant beyond."""

    sizes: Indices
    """``(k,)`` ascending from 1."""
    scales: Doubles
    """``(k, k)`` symmetric and positive."""
    offsets: Doubles
    """``(k, k)`` symmetric."""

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
