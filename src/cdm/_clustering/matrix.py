"""Exact mean similarities between clusters, from the matrix of all pairs."""

import numpy as np
import scipy
from scipy import sparse

from cdm._clustering.clusters import Clusters, Worth
from cdm._clustering.similarities import FromMatrix
from cdm._engine.blocks import row_blocks
from cdm._util.types import Doubles, Indices


def average_linkage(similarities: FromMatrix, threshold: float, fewest: int) -> Indices:
    """Labels after merging for as long as the mean is above the threshold."""
    n_rows, constraints = len(similarities), similarities.constraints
    distances = -scipy.spatial.distance.squareform(similarities.matrix, checks=False).astype(
        np.float64
    )
    # One such pair outweighs all the others between two clusters.
    decisive = (np.abs(distances).max() + 1) * n_rows**2
    if constraints.exist:
        start, known = 0, constraints.known
        for row in range(n_rows - 1):
            later = similarities.rows[row + 1 :]
            own = distances[start : (start := start + n_rows - row - 1)]
            own[constraints.forbids(np.array(row), later)] = 8 * decisive
            own[(known[later] == known[row]) & (known[row] >= 0)] = -decisive
        threshold = float(np.clip(threshold, -decisive / n_rows**2, decisive / n_rows**2))
    tree = scipy.cluster.hierarchy.linkage(distances, "average")
    n_merges = int(np.append(-tree[: n_rows - fewest, 2] > threshold, False).argmin())
    children = tree[:n_merges, :2].astype(np.int64).ravel()
    parents = np.repeat(n_rows + np.arange(n_merges), 2)
    forest = sparse.coo_array(
        (np.ones(len(children)), (children, parents)), shape=(n_rows + n_merges,) * 2
    )
    return np.asarray(
        sparse.csgraph.connected_components(forest, directed=False)[1][:n_rows], np.int64
    )


class MatrixClusters(Clusters):
    """Clusters that know the sum of the similarities between every two."""

    def __init__(self, similarities: FromMatrix, labels: Indices) -> None:
        super().__init__(labels, similarities.constraints)
        self._sums = similarities.matrix
        self._contract(labels)

    def partners(self, worth: Worth) -> tuple[Indices, Doubles]:
        everyone = np.arange(len(self))
        partner, value = np.empty(len(self), np.int64), np.empty(len(self))
        marks = self._constraints.marks(self.labels)
        for block in row_blocks(len(self), len(self)):
            own = everyone[block]
            means = self._sums[block] / np.outer(self.sizes[block], self.sizes)
            values = worth(means, own[:, None], everyone)
            values[np.arange(len(own)), own] = -np.inf
            values[(marks[block] @ marks.T).nonzero()] = -np.inf
            partner[block], value[block] = values.argmax(axis=1), values.max(axis=1)
        return partner, value

    def _contract(self, renumbered: Indices) -> None:
        parts = np.arange(len(renumbered))
        members = sparse.csr_array((np.ones(len(parts)), (renumbered, parts)))
        self._sums = np.asarray(members @ self._sums)
        self._sums = np.asarray(members @ self._sums.T)
