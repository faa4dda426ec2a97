"""Pairs of rows to learn from, and the balanced logistic loss of a quadratic score over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from cdm._core.forms.bilinear import Bilinear
from cdm._core.rows import pairloss
from cdm._engine.scores import Compiled
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Doubles, Floats, Indices, Mask

_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Slopes:
    """A loss of the scores ``left[i] @ right[j] + bias[i] + bias[j]``, and its derivatives."""

    loss: float
    cross: Doubles
    """``(q, q)`` by the symmetric L in ``right[i, :q] @ L @ right[j, :q]``."""
    bias: Doubles
    """``(n,)``"""


@dataclass(frozen=True)
class AllPairs:
    """Every two different rows. The rows of a class are adjacent."""

    codes: Indices

    def slopes(self, left: Floats, right: Floats, bias: Doubles, n_learnt: int) -> Slopes:
        """Scores are symmetric, so only the upper triangle is formed, in blocks of rows."""
        n_rows, ends = len(right), _run_ends(self.codes)
        n_same = int((ends - np.arange(n_rows) - 1).sum())
        n_different = n_rows * (n_rows - 1) // 2 - n_same
        learnt, biases = np.ascontiguousarray(right[:, :n_learnt]), bias.astype(right.dtype)
        buffer = np.empty(_BLOCK_ROWS * n_rows, right.dtype)
        loss, totals, pulls = 0.0, np.zeros(n_rows), np.empty_like(learnt)
        for top in range(0, n_rows, _BLOCK_ROWS):
            rows, width = slice(top, top + _BLOCK_ROWS), n_rows - top
            block = buffer[: min(_BLOCK_ROWS, width) * width].reshape(-1, width)
            np.matmul(left[rows], right[top:].T, out=block)
            part, sums = pairloss.to_slopes(
                block, biases[top:], ends[rows] - top, n_different / n_same
            )
            loss += part
            totals[top:] += sums
            np.matmul(block, learnt[top:], out=pulls[rows])
        cross, weight = (learnt.T @ pulls).astype(FLOAT64), 1 / (2 * n_different)
        return Slopes(weight * loss, weight * (cross + cross.T) / 2, weight * totals)


@dataclass(frozen=True)
class ListedPairs:
    """Chosen pairs of rows."""

    rows: Indices
    """``(p, 2)``"""
    same: Mask

    @property
    def has_both_kinds(self) -> bool:
        return bool(self.same.any() and not self.same.all())

    @cached_property
    def _weights(self) -> Doubles:
        return np.asarray(0.5 / np.where(self.same, self.same.sum(), (~self.same).sum()))

    def scores(self, left: Floats, right: Floats, bias: Doubles) -> Doubles:
        products = Compiled(Bilinear(left, right), FLOAT64).at(self.rows, silent)
        return np.asarray(products + bias[self.rows[:, 0]] + bias[self.rows[:, 1]])

    def slopes(self, left: Floats, right: Floats, bias: Doubles, n_learnt: int) -> Slopes:
        scores, n_rows = self.scores(left, right, bias), len(right)
        loss = self._weights @ np.logaddexp(0, np.where(self.same, -scores, scores))
        slopes = self._weights * (expit(scores) - self.same)
        learnt = np.ascontiguousarray(right[:, :n_learnt], FLOAT64)
        cross = learnt.T @ (sparse.coo_array((slopes, self.rows.T), (n_rows, n_rows)) @ learnt)
        totals = np.bincount(self.rows.ravel(), slopes.repeat(2), n_rows)
        return Slopes(float(loss), (cross + cross.T) / 2, np.asarray(totals, FLOAT64))


def sample_pairs(codes: Indices, batches: Indices, most: int, seed: int) -> ListedPairs:
    """Up to `most` pairs of each kind from within batches, uniformly and without repeats.

    No class spans two batches.
    """
    order, random = np.lexsort((codes, batches)), np.random.default_rng(seed)
    class_ends, batch_ends = _run_ends(codes[order]), _run_ends(batches[order])

    def draw(starts: Indices, stops: Indices) -> Indices:
        """Row i pairs with the rows from ``starts[i]`` up to ``stops[i]``."""
        totals = np.cumsum(stops - starts)
        total = int((stops - starts).sum())
        ranks = np.sort(random.choice(total, min(most, total), replace=False))
        first = np.searchsorted(totals, ranks, side="right")
        return np.column_stack([first, stops[first] - (totals[first] - ranks)])

    same, different = draw(np.arange(len(order)) + 1, class_ends), draw(class_ends, batch_ends)
    rows = order[np.vstack([same, different])]
    return ListedPairs(rows, np.arange(len(rows)) < len(same))


def _run_ends(values: Indices) -> Indices:
    """For each position, the end of the run of equal non-negative values that holds it."""
    ends = np.flatnonzero(np.diff(values, append=-1)) + 1
    return np.repeat(ends, np.diff(ends, prepend=0))
