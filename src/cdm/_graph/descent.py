"""Better lists of nearest rows from rough ones: a neighbour's neighbours are likely to be near.

After Dong, Charikar and Li's NN-descent (2011).
"""

from collections.abc import Callable

import numpy as np

from cdm._engine.blocks import row_blocks
from cdm._util.types import Array, Floats, Indices

# A row's acquaintances are so many of its nearest, and as many that have it among theirs. The time
# grows as the square.
_ACQUAINTED = 10


def descended(nearest: Indices, score: Callable[[Indices], Floats]) -> Indices:
    """``(n, k)`` best first, after one round. ``score`` takes ``(p, 2)`` pairs."""
    (n_rows, k), known = nearest.shape, _acquaintances(nearest)
    everyone, better = np.arange(n_rows), np.empty_like(nearest)
    for block in row_blocks(n_rows, width := k + known.shape[1] * (1 + known.shape[1])):
        rows, own = everyone[block], known[block]
        met = np.hstack([nearest[block], own, known[own].reshape(len(own), -1)], dtype=np.int32)
        met.sort(axis=1)
        places = np.flatnonzero((np.diff(met, axis=1, prepend=-1) > 0) & (met != rows[:, None]))
        costs = np.full(met.shape, np.inf)
        costs.flat[places] = -score(np.column_stack([rows[places // width], met.flat[places]]))
        best = np.sort(costs.argpartition(k, axis=1)[:, :k], axis=1)
        order = np.take_along_axis(costs, best, 1).argsort(axis=1, kind="stable")
        better[block] = np.take_along_axis(met, np.take_along_axis(best, order, 1), 1)
    return better


def _acquaintances(nearest: Indices) -> Array:
    """Where no other row has it at some rank, a row stands for itself."""
    own, rows = nearest[:, :_ACQUAINTED], np.arange(len(nearest))
    admirers = np.full(own.shape[::-1], -1)
    for rank, column in zip(admirers, own.T, strict=True):
        np.maximum.at(rank, column, rows)
    return np.hstack([own, np.where(admirers < 0, rows, admirers).T], dtype=np.int32)
