"""Merging clusters by their mean similarity: exactly in a matrix, or on samples of their pairs."""

from dataclasses import dataclass

import numpy as np
import scipy

from cdm._graph.comparisons import Comparisons
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbourhood import OfPairs
from cdm._graph.tree import held_marks, spread_pairs
from cdm._util.types import Array, Doubles, Floats, Indices, Mask

# Up to so many clusters, every two are compared. Beyond, each with the few that it links to best.
_FEW_CLUSTERS, _PARTNERS = 100, 4
# The pairs that stand for two clusters: this many, or more while a round stays within the second.
_LEAST_DRAWN, _DRAWN_A_ROUND = 32, 100_000


def exact_linkage(matrix: Floats, knowledge: Knowledge, threshold: float, fewest: int) -> Indices:
    """Labels after merging for as long as the mean is above the threshold."""
    n_rows, units = len(matrix), knowledge.units
    distances = -scipy.spatial.distance.squareform(matrix, checks=False).astype(np.float64)
    farthest, marks = np.abs(distances).max() + 1, held_marks(knowledge, units)[units]
    # One known pair outweighs all the others between two clusters.
    decisive, start = farthest * n_rows**2, 0
    for row in range(n_rows - 1) if marks.nnz or units.max() + 1 < n_rows else ():
        own = distances[start : (start := start + n_rows - row - 1)]
        own[(marks @ marks[[row]].toarray()[0])[row + 1 :] > 0] = 8 * decisive
        own[units[row + 1 :] == units[row]] = -decisive
    tree = scipy.cluster.hierarchy.linkage(distances, "average")
    above = -tree[: n_rows - fewest, 2] > np.clip(threshold, -farthest, farthest)
    tree[:, 2] = np.arange(1, n_rows)
    cut = scipy.cluster.hierarchy.fcluster(tree, np.append(above, False).argmin(), "distance")
    return np.asarray(cut - 1, np.int64)


def mean_between(
    value: OfPairs, first: Indices, second: Indices, pairs: Indices, drawn: int
) -> Doubles:
    """Each pair names a group in the labels ``first`` and one in ``second``. NaN for one row."""
    sizes = [np.bincount(labels) for labels in (first, second)]
    sides = [own[groups] for own, groups in zip(sizes, pairs.T, strict=True)]
    tables, *places = spread_pairs(sides[0], sides[1], np.minimum(sides[0] * sides[1], drawn))
    rows = np.column_stack(
        [
            np.argsort(labels, kind="stable")[(np.cumsum(own) - own)[groups[tables]] + place]
            for labels, own, groups, place in zip(
                (first, second), sizes, pairs.T, places, strict=True
            )
        ]
    )
    tables, rows = (own[rows[:, 0] != rows[:, 1]] for own in (tables, rows))
    counts = np.bincount(tables, minlength=len(pairs))
    return np.bincount(tables, value(rows), len(pairs)) / np.where(counts, counts, np.nan)


@dataclass(frozen=True)
class Merging:
    compared: Comparisons
    knowledge: Knowledge
    links: Indices
    """Pairs of rows that are near each other, the best first."""
    copies: Indices
    """How many rows each stands for."""
    may_search: bool
    """Whether clusters that have no link may be searched for their nearest."""

    def run(self, labels: Indices, threshold: float, fewest: int, by_size: bool) -> Indices:
        """While the mean is above the threshold. ``by_size``, small clusters find a place first."""
        while (count := int(labels.max()) + 1) > fewest:
            sizes, held = np.bincount(labels, self.copies), held_marks(self.knowledge, labels)
            pairs = self._candidates(labels, threshold == -np.inf)
            drawn = max(_LEAST_DRAWN, _DRAWN_A_ROUND // max(len(pairs), 1))
            means = mean_between(self.compared.at, labels, labels, pairs, drawn)
            pairs, means = pairs[means > threshold], means[means > threshold]
            if not len(pairs):
                break
            if by_size:
                match = max(self.compared.at(self.links[: len(labels)]).mean(), means.max() + 1)
                means = (means - match) / (1 / sizes[pairs]).sum(axis=1)
            pairs = pairs[np.argsort(-means, kind="stable")]
            most = 1 + (count - fewest - 1) // 3
            hosts = _hosts(pairs[: max(count // 3, 1)], sizes, np.diff(held.indptr) > 0, most)
            labels = np.unique(hosts[labels], return_inverse=True)[1]
        return labels

    def _candidates(self, labels: Indices, further: bool) -> Indices:
        held, clusters = held_marks(self.knowledge, labels), np.arange(labels.max() + 1)

        def allowed(pairs: Indices) -> Indices:
            pairs = np.compress(pairs[:, 0] != pairs[:, 1], pairs, axis=0)
            if not held.nnz or not len(pairs):
                return pairs
            shared = held[pairs[:, 0]].multiply(held[pairs[:, 1]])
            return np.asarray(pairs[np.diff(shared.indptr) == 0])

        if len(clusters) <= _FEW_CLUSTERS:
            return allowed(np.column_stack(np.triu_indices(len(clusters), 1)))
        both = np.stack([ends := labels[self.links], ends[:, ::-1]], axis=1).reshape(-1, 2)
        both = allowed(both[np.sort(np.unique(both @ [len(clusters), 1], return_index=True)[1])])
        both = both[np.argsort(both[:, 0], kind="stable")]
        pairs = both[np.arange(len(both)) - both[:, 0].searchsorted(both[:, 0]) < _PARTNERS]
        if further and len(lone := np.setdiff1d(clusters, pairs)):
            firsts = np.unique(labels, return_index=True)[1]
            others = (lone[:, None] + np.arange(1, _PARTNERS + 1)) % len(clusters)
            if self.may_search:
                others = labels[self.compared.between(firsts[lone], firsts, _PARTNERS + 1)]
            more = np.column_stack([lone.repeat(others.shape[1]), others.ravel()])
            pairs = np.vstack([pairs, allowed(more)])
        return Graph.of(np.full(len(clusters), -1), *pairs.T).pairs


def _hosts(pairs: Indices, sizes: Array, marked: Mask, most: int) -> Indices:
    """Where each cluster goes. A host takes one guest, or several that hardly change it."""
    hosts, taken = np.arange(len(sizes)), np.zeros(len(sizes), bool)
    for guest, host in np.take_along_axis(pairs, sizes[pairs].argsort(axis=1), axis=1).tolist():
        slight = 8 * sizes[guest] <= sizes[host] and not marked[guest]
        if most and not taken[guest] and hosts[host] == host and (slight or not taken[host]):
            hosts[guest], most = host, most - 1
            taken[guest] = taken[host] = True
    return hosts
