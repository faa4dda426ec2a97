"""Listed pairs of rows, and sums over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from cdm._util.types import Array, Doubles, Floats, Indices, Mask


@dataclass(frozen=True)
class Graph:
    """Distinct pairs ``left < right`` in ascending order, none of them within one source."""

    sources: Indices
    """Each row's duplicate-free source, or -1."""
    left: Indices
    right: Indices

    @classmethod
    def of(cls, sources: Indices, first: Array, second: Array) -> Self:
        """From any pairs, which may broadcast. A negative row stands for none."""
        low, high = np.minimum(first, second), np.maximum(first, second)
        keys = np.sort((low.astype(np.int64) * len(sources) + high)[(low >= 0) & (low < high)])
        left, right = np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(len(sources), 1))
        if sources.max(initial=-1) < 0:
            return cls(sources, left, right)
        allowed = (sources[left] < 0) | (sources[left] != sources[right])
        return cls(sources, left[allowed], right[allowed])

    def __len__(self) -> int:
        return len(self.left)

    @property
    def n_rows(self) -> int:
        return len(self.sources)

    @cached_property
    def pairs(self) -> Indices:
        return np.column_stack([self.left, self.right])

    @cached_property
    def keys(self) -> Indices:
        return self.left * self.n_rows + self.right

    @cached_property
    def n_possible(self) -> float:
        """The pairs that could match, listed or not."""
        sizes = np.bincount(self.sources[self.sources >= 0]).astype(np.float64)
        return float(self.n_rows * (self.n_rows - 1.0) - sizes @ (sizes - 1)) / 2

    def holds(self, other: "Graph") -> Mask:
        """Which of its pairs are listed here."""
        return np.asarray(
            np.append(self.keys, [-1])[self.keys.searchsorted(other.keys)] == other.keys
        )

    def joined(self, other: "Graph") -> tuple["Graph", Indices]:
        """With more pairs; and where each pair first was, among these and then the others."""
        keys = np.r_[self.keys, other.keys]
        order = np.argsort(keys, kind="stable")
        order = order[np.diff(keys[order], prepend=-1) > 0]
        left, right = np.r_[self.left, other.left][order], np.r_[self.right, other.right][order]
        return Graph(self.sources, left, right), order

    def where(self, kept: Mask) -> "Graph":
        return Graph(self.sources, self.left[kept], self.right[kept])

    def unlisted_sample(
        self, count: int, seed: int, rows: Indices | None = None
    ) -> tuple["Graph", float]:
        """About so many of the other possible pairs, and how many each stands for.

        With ``rows``, each has one of those.
        """
        if self.n_rows**2 <= 2 * count:
            first, second = np.triu_indices(self.n_rows, 1)
        else:
            first, second = np.random.default_rng(seed).integers(self.n_rows, size=(2, count))
        drawn = Graph.of(self.sources, first if rows is None else rows[first % len(rows)], second)
        drawn = drawn.where(~self.holds(drawn))
        return drawn, (self.n_possible - len(self)) / max(len(drawn), 1)

    def per_row(self, values: Floats) -> Doubles:
        sums = (np.bincount(own, values, self.n_rows) for own in (self.left, self.right))
        return np.asarray(sum(sums), np.float64)

    def ranked(self, values: Floats, ranks: Sequence[int], otherwise: float) -> list[Doubles]:
        """Each row's values at these places from its highest."""
        rows, both = np.r_[self.left, self.right], np.r_[values, values].astype(np.float64)
        order = np.argsort(rows - both / (3 * np.abs(both).max(initial=0) + 1))
        both, counts = np.append(both[order], [0]), np.bincount(rows, minlength=self.n_rows)
        starts = np.cumsum(counts) - counts
        return [np.where(counts > k, both.take(starts + k, mode="clip"), otherwise) for k in ranks]

    def matrix(self, values: Floats) -> Any:
        """Symmetric, and without its zeros."""
        kept = values != 0
        places = self.left[kept], self.right[kept]
        upper = scipy.sparse.csr_array((values[kept], places), (self.n_rows,) * 2)
        return upper + upper.T
