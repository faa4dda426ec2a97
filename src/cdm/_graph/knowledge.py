"""What the user knows of some rows and pairs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from cdm._core.rows.linkage import components
from cdm._graph.graph import Graph
from cdm._util.types import Doubles, Indices, Mask


@dataclass(frozen=True)
class Knowledge:
    labels: Indices
    """Each row's class, from 0, or -1."""
    sources: Indices
    """Each row's duplicate-free source, from 0, or -1."""
    pairs: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))
    same: Mask = field(default_factory=lambda: np.empty(0, bool))
    """The verdict on each of the `pairs`."""

    def of_rows(self, rows: Indices) -> "Knowledge":
        """These must include every row of a verdict."""
        places = np.full(len(self.labels), -1)
        places[rows] = np.arange(len(rows))
        return Knowledge(self.labels[rows], self.sources[rows], places[self.pairs], self.same)

    @cached_property
    def units(self) -> Indices:
        """From 0: the sets of rows that a label or a chain of verdicts holds together."""
        n_rows, labelled = len(self.labels), np.flatnonzero(self.labels >= 0)
        if not len(labelled) and not self.same.any():
            return np.arange(n_rows)
        first = np.r_[labelled, self.pairs[self.same, 0]]
        second = np.r_[n_rows + self.labels[labelled], self.pairs[self.same, 1]]
        size = n_rows + int(self.labels.max(initial=-1)) + 1
        return components(size, first, second)[:n_rows]

    @cached_property
    def marks(self) -> Any:
        """Sparse, with a row for each row. Units that share a column are of different classes."""
        labelled, refused = np.flatnonzero(self.labels >= 0), self.pairs[~self.same]
        rows = np.r_[labelled, refused.ravel()]
        columns = np.r_[np.zeros(len(labelled), np.int64), 1 + np.arange(len(refused)).repeat(2)]
        parts = np.ones(len(rows), np.float32), (rows, columns)
        return scipy.sparse.csr_array(parts, (len(self.labels), 1 + len(refused)))

    def answers(self, graph: Graph) -> Doubles:
        return self.answers_of(graph.pairs)

    def answers_of(self, pairs: Indices) -> Doubles:
        """For each pair 1, 0, or NaN if it does not follow from what is known."""
        if not len(self.pairs) and self.labels.max(initial=-1) < 0:
            return np.where(pairs[:, 0] == pairs[:, 1], 1.0, np.nan)
        units, count = self.units, len(self.labels)
        first, second = units[pairs].T
        has_label = np.bincount(units, self.labels >= 0, 1) > 0
        differ = has_label[first] & has_label[second]
        if len(refused := np.sort(units[self.pairs[~self.same]], axis=1)):
            keys = np.minimum(first, second) * count + np.maximum(first, second)
            differ |= np.isin(keys, refused[:, 0] * count + refused[:, 1])
        return np.where(first == second, 1.0, np.where(differ, 0.0, np.nan))

    def listed(self) -> Graph:
        """The pairs with a verdict, and each labelled row with two others of its class."""
        rows = np.flatnonzero(self.labels >= 0)
        shuffled = rows[np.random.default_rng(0).permutation(len(rows))]
        order = shuffled[np.argsort(self.labels[shuffled], kind="stable")]
        first, second = np.r_[order[:-1], order[:-2]], np.r_[order[1:], order[2:]]
        kept = self.labels[first] == self.labels[second]
        pairs = np.vstack([self.pairs, np.column_stack([first[kept], second[kept]])])
        return Graph.of(self.sources, *pairs.T)
