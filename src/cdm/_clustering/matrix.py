"""Exact mean similarities between clusters, from the matrix of all pairs."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from cdm._clustering.clusters import Clusters, Worth
from cdm._engine.blocks import row_blocks
from cdm._util.types import Doubles, Floats, Indices


def average_linkage(similarity: Floats, thresholds: Doubles) -> Indices:
    """Labels after merging for as long as merge i has a mean above ``thresholds[i]``."""
    n_rows = len(similarity)
    distances = squareform(similarity, checks=False).astype(np.float64, copy=False)
    from scipy.cluster.hierarchy import linkage  # slow to import

    tree = linkage(np.negative(distances, out=distances), "average")
    n_merges = int(np.append(-tree[: len(thresholds), 2] > thresholds, False).argmin())
    children = tree[:n_merges, :2].astype(np.int64).ravel()
    parents = np.repeat(n_rows + np.arange(n_merges), 2)
    forest = sparse.coo_array(
        (np.ones(len(children)), (children, parents)), shape=(n_rows + n_merges,) * 2
    )
    return np.asarray(connected_components(forest, directed=False)[1][:n_rows], np.int64)


class MatrixClusters(Clusters):
    """Clusters that know the sum of the similarities between every two."""

    def __init__(self, similarity: Floats, labels: Indices) -> None:
        super().__init__(labels)
        self._sums = similarity
        self._contract(labels)

    def partners(self, worth: Worth) -> tuple[Indices, Doubles]:
        everyone = np.arange(len(self))
        partner, value = np.empty(len(self), np.int64), np.empty(len(self))
        for block in row_blocks(len(self), len(self)):
            own = everyone[block]
            means = self._sums[block] / np.outer(self.sizes[block], self.sizes)
            values = worth(means, own[:, None], everyone)
            values[np.arange(len(own)), own] = -np.inf
            partner[block], value[block] = values.argmax(axis=1), values.max(axis=1)
        return partner, value

    def _contract(self, renumbered: Indices) -> None:
        parts = np.arange(len(renumbered))
        members = sparse.csr_array((np.ones(len(parts)), (renumbered, parts)))
        self._sums = np.asarray(members @ self._sums)
        self._sums = np.asarray(members @ self._sums.T)
