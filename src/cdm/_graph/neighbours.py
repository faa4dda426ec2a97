"""The pairs that are worth scoring: each row's nearest, and a way out of each large class."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np

from cdm._graph.graph import Graph
from cdm._util.progress import Advance
from cdm._util.types import Array, Indices

# For some rows, up to so many near ones each that are not of their own group; -1 fills the rest.
Nearest: TypeAlias = Callable[[Indices, int, Indices], Array]

# More neighbours find few more matches, and the time grows in proportion.
NEIGHBOURS, _BEYOND, _WITHIN = 16, 6, 3


class Proposer(Protocol):
    """The likely pairs within one collection."""

    def likely(self, sources: Indices, advance: Advance) -> Graph: ...

    def within(self, rows: Indices, k: int, groups: Indices, advance: Advance) -> Array:
        """As `Nearest`."""


def neighbour_graph(nearest: Nearest, sources: Indices, rows: Indices | None = None) -> Graph:
    """Of these rows, or of all."""
    everyone = np.arange(len(sources))
    groups = np.where(sources >= 0, len(sources) + sources, everyone)
    rows = everyone if rows is None else rows
    found = nearest(rows, NEIGHBOURS, groups) if len(rows) else rows[:, None]
    return Graph.of(sources, rows[:, None], found)


def pairs_beyond(nearest: Nearest, graph: Graph, labels: Indices) -> Graph:
    """New pairs for the rows whose cluster is so large that it could hold all their neighbours."""
    rows = in_large_clusters(labels)
    found = nearest(rows, _BEYOND, labels) if len(rows) else np.empty((0, 1), np.int64)
    further = Graph.of(graph.sources, rows[:, None], found)
    return further.where(~graph.holds(further))


def pairs_within(graph: Graph, labels: Indices) -> Graph:
    """New pairs of each row of a large cluster with a few others of it, drawn by chance.

    Neighbours are the best of a cluster's pairs, so by themselves they would hold a chain together.
    """
    shuffled = np.random.default_rng(0).permutation(in_large_clusters(labels))
    rows = shuffled[np.argsort(labels[shuffled], kind="stable")]
    others = np.column_stack([np.roll(rows, step + 1) for step in range(_WITHIN)])
    others[labels[others] != labels[rows, None]] = -1
    drawn = Graph.of(graph.sources, rows[:, None], others)
    return drawn.where(~graph.holds(drawn))


def in_large_clusters(labels: Indices) -> Indices:
    """The rows whose cluster could hold all of their neighbours."""
    return np.flatnonzero(np.bincount(labels)[labels] > NEIGHBOURS)
