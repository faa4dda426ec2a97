"""Products and sums of squares in which a row's result depends on that row alone.

BLAS rounds a row differently by its place in the batch and by the thread count, which would stop
identical rows from tying.
"""

from collections.abc import Iterator

import numpy as np

from cdm._core.forms.bilinear import Bilinear
from cdm._core.rows import rowwise
from cdm._core.rows.projection import Projection
from cdm._engine import sinks
from cdm._engine.scores import SLAB_WORK, Compiled
from cdm._engine.threads import threads_for
from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, Floats

_SLAB_VALUES = 2**21


def project(rows: Doubles, directions: Doubles) -> Doubles:
    """``rows @ directions.T``, for C-contiguous float64 arrays."""
    return np.asarray(sinks.matrix(Compiled(Bilinear(rows, directions), FLOAT64)), FLOAT64)


def centred(rows: Array, mean: Doubles) -> Doubles:
    """``rows - mean`` as a clean float64 array, whatever the type and layout of ``rows``."""
    with np.errstate(over="ignore"):
        return np.subtract(rows, mean, dtype=np.float64, order="C", casting="same_kind")


def project_into(
    out: Floats,
    rows: Array,
    mean: Doubles,
    directions: Doubles | None,
    precision: Doubles | None,
    weights: Doubles,
) -> tuple[Doubles, Doubles]:
    """Run a `Projection` on rows of any type and layout. Return its sums and its factors."""
    projection = Projection(np.ascontiguousarray(mean), directions, precision, weights)
    sums, factors = np.empty((len(rows), len(weights))), np.empty(len(rows))
    for slab, clean, threads in slabs_of(rows, projection.cost):
        projection.apply(clean, out[slab], sums[slab], factors[slab], threads)
    return sums, factors


def slabs_of(rows: Array, cost: float) -> Iterator[tuple[slice, Floats, int]]:
    """Runs of rows as the core reads them, and the threads that are worth their cost."""
    threads = threads_for(len(rows) * cost)
    # Short enough for Ctrl-C, and for a copy of rows that the core cannot read as they are.
    most = min(threads * SLAB_WORK / max(cost, 1), _SLAB_VALUES / max(rows.shape[1], 1))
    dtype = FLOAT32 if rows.dtype == FLOAT32 else FLOAT64
    for start in range(0, len(rows), step := max(int(most), 1)):
        slab = slice(start, start + step)
        with np.errstate(over="ignore"):
            clean = np.require(rows[slab], dtype, ["C", "A"])
        yield slab, clean, threads


def squares(rows: Floats, weights: Doubles, groups: Array | None = None) -> Doubles:
    """``sum(weights[groups] * rows**2, axis=1)``; without groups, one vector of weights."""
    table = weights.reshape(1, -1) if weights.ndim == 1 else weights
    return rowwise.squares(rows, table, groups, threads_for(16 * rows.size))
