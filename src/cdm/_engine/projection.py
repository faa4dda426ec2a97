"""Products and sums of squares in which a row's result depends on that row alone.

BLAS rounds a row differently by its place in the batch and by the thread count, which would stop
identical rows from tying.
"""

from collections.abc import Iterator

import numpy as np

from cdm._core import rowwise
from cdm._core.bilinear import Bilinear
from cdm._engine import sinks
from cdm._engine.scores import Compiled
from cdm._engine.threads import threads_for
from cdm._types import FLOAT32, FLOAT64, Array, Doubles, Floats

_BLOCK_VALUES = 2**17


def row_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Cut rows into blocks that stay in cache. No rows give one empty block."""
    step = max(_BLOCK_VALUES // max(n_columns, 1), 256)
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def project(rows: Doubles, directions: Doubles) -> Doubles:
    """``rows @ directions.T``, for C-contiguous float64 arrays."""
    return np.asarray(sinks.matrix(Compiled(Bilinear(rows, directions), FLOAT64)), FLOAT64)


def centred(rows: Array, mean: Doubles) -> Doubles:
    """``rows - mean`` as a clean float64 array, whatever the type and layout of ``rows``."""
    if not (rows.dtype in (FLOAT32, FLOAT64) and rows.flags.c_contiguous and rows.flags.aligned):
        with np.errstate(over="ignore"):
            rows = np.array(rows, FLOAT64, order="C")
    return rowwise.centred(rows, np.ascontiguousarray(mean), threads_for(16 * rows.size))


def squares(rows: Floats, weights: Doubles, groups: Array | None = None) -> Doubles:
    """``sum(weights[groups] * rows**2, axis=1)``; without groups, one vector of weights."""
    table = weights.reshape(1, -1) if weights.ndim == 1 else weights
    return rowwise.squares(rows, table, groups, threads_for(16 * rows.size))
