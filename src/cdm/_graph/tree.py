"""Every level of grouping at once: average linkage on weighted links, as a tree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cdm._core.rows.agglomeration import agglomerate
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import members_of, with_sources
from cdm._util.types import Doubles, Indices, Mask

# Pairs drawn for a merge, beyond one for each row of its smaller side: so many, or its share of
# the second number. More only cost time.
_DRAWN, _DRAWN_IN_ALL = 6, 200_000


def held_marks(knowledge: Knowledge, labels: Indices) -> Any:
    """Sparse, with a row for each cluster. Two that share a column may not merge."""
    marks = with_sources(knowledge.sources, knowledge.marks)
    return (members_of(labels, int(labels.max()) + 1) @ marks).tocsr()


def released(labels: Indices, rows: Mask) -> Indices:
    """With each of these rows in a cluster of its own."""
    own = np.where(rows, len(labels) + np.arange(len(labels)), labels)
    return np.unique(own, return_inverse=True)[1]


def compressed(matrix: Any) -> tuple[Indices, Indices, Doubles]:
    """A sparse matrix as the core takes it."""
    rows = matrix.tocsr()
    return rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data.astype(float)


@dataclass(frozen=True)
class Tree:
    """The rows in an order in which every cluster is a run. Each merge joins two adjacent runs."""

    order: Indices
    spans: Indices
    """``(n - 1, 3)`` the start, the middle and the end of each merge in that order."""
    heights: Doubles
    """The mean weight of each, falling: infinite within a unit, and zero with no link for it."""

    @classmethod
    def of(cls, graph: Graph, weights: Doubles, knowledge: Knowledge) -> Self:
        units, matrix = knowledge.units, graph.matrix(weights)
        if (n_units := int(units.max()) + 1) < len(units):
            members = members_of(units, n_units)
            matrix = members @ matrix @ members.T
        sizes, marks = np.bincount(units), compressed(held_marks(knowledge, units))
        children, heights = agglomerate(*compressed(matrix), sizes.astype(float), *marks[:2])
        starts, ends, tops = _laid_out(children, sizes)
        order = np.argsort(starts[units], kind="stable")
        within = np.flatnonzero(np.diff(units[order]) == 0) + 1
        first, second = children.T
        spans = np.vstack(
            [
                np.column_stack([starts[units[order[within]]], within, within + 1]),
                np.column_stack([starts[first], starts[second], ends[second]]),
                np.column_stack([0 * tops[1:], starts[tops[1:]], ends[tops[1:]]]),
            ]
        )
        # Rounded, so that no merge comes before an equal one that it builds on.
        heights = heights * (1 - 1e-12 * (ends - starts)[n_units:])
        heights = np.r_[np.full(len(within), np.inf), heights, np.zeros(len(tops) - 1)]
        falling = np.argsort(-heights, kind="stable")
        return cls(order, spans[falling], heights[falling])

    @cached_property
    def places(self) -> Indices:
        return np.argsort(self.order)

    @cached_property
    def crossing(self) -> Doubles:
        """How many pairs each merge brings together."""
        return np.asarray(np.diff(self.spans).prod(axis=1), np.float64)

    def cut(self, n_merges: int) -> Indices:
        """Labels from 0, after so many merges."""
        firsts = np.zeros(len(self.order), np.int64)
        firsts[self.spans[n_merges:, 1]] = 1
        return np.asarray(firsts.cumsum()[self.places])

    def joined_at(self, pairs: Indices) -> Indices:
        """The merge that brings each pair of distinct rows together: the last one between them."""
        latest = [np.argsort(self.spans[:, 1])]
        while (width := 2 ** (len(latest) - 1)) < len(self.spans):
            latest.append(np.maximum(latest[-1], np.roll(latest[-1], -width)))
        first, second = self.places[pairs.T]
        low, high, table = np.minimum(first, second), np.maximum(first, second), np.array(latest)
        level = np.log2(high - low).astype(np.int64)
        return np.asarray(np.maximum(table[level, low], table[level, high - 2**level]))

    @cached_property
    def sample(self) -> tuple[Indices, Indices]:
        """Some of the pairs that each merge brings together, and the merge of each."""
        sides = np.diff(self.spans)
        drawn = max(_DRAWN, _DRAWN_IN_ALL // len(sides))
        counts = np.minimum(self.crossing, drawn + sides.min(axis=1)).astype(np.int64)
        merges, first, second = spread_pairs(sides[:, 0], sides[:, 1], counts)
        places = self.spans[merges, :2] + np.column_stack([first, second])
        return self.order[places], merges

    def means(self, values: Doubles) -> Doubles:
        """For each merge, of values of the `sample`."""
        return np.asarray(np.bincount(self.sample[1], values) / np.bincount(self.sample[1]))


def spread_pairs(
    first: Indices, second: Indices, counts: Indices
) -> tuple[Indices, Indices, Indices]:
    """So many cells of each of several tables with these sides: the table, the row, the column.

    They take the rows and the columns in turn, and are all of the cells if the count allows.
    """
    tables = np.arange(len(counts)).repeat(counts)
    turns = np.arange(len(tables)) - (np.cumsum(counts) - counts)[tables]
    height, width = first[tables], second[tables]
    rows = turns * height // counts[tables]
    scattered = (turns * 0.6180339887498949 % 1 * width).astype(np.int64)
    return tables, rows, np.where((counts == first * second)[tables], turns % width, scattered)


def _laid_out(children: Indices, sizes: Indices) -> tuple[Indices, Indices, Indices]:
    """Where the run of each node starts and ends, and the nodes that have no parent."""
    lengths, merges = sizes.tolist(), children.tolist()
    for first, second in merges:
        lengths.append(lengths[first] + lengths[second])
    tops = np.delete(np.arange(len(lengths)), children.ravel())
    of_nodes, placed = np.array(lengths), np.zeros(len(lengths), np.int64)
    placed[tops] = np.cumsum(of_nodes[tops]) - of_nodes[tops]
    starts = placed.tolist()
    for node, (first, second) in reversed([*enumerate(merges, len(sizes))]):
        starts[first], starts[second] = starts[node], starts[node] + lengths[first]
    return np.array(starts), np.array(starts) + of_nodes, tops
