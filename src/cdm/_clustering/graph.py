"""Mean similarities between neighbouring clusters only, in memory that grows with the rows.

The neighbour graph says which clusters to compare, but not how alike they are: its own edges are
the best of their pairs, and would chain classes together. Each link's mean is scored afresh.
"""

import numpy as np

from cdm._clustering.clusters import Clusters, Worth
from cdm._clustering.similarities import NEIGHBOURS, FromIndex
from cdm._util.progress import silent
from cdm._util.types import Doubles, Indices

_PAIRS_AT_ONCE = 2**20
# The pairs that stand for two clusters grow with the average cluster, between these bounds.
_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_A_ROW = 64, 1024, 8


class GraphClusters(Clusters):
    """Clusters with links ``first < second``, each with its mean.

    Rows no more alike than ``least`` make no link. Without it, every cluster is kept linked, so
    that any count can be reached.
    """

    def __init__(self, similarities: FromIndex, labels: Indices, least: float = -np.inf) -> None:
        super().__init__(labels, similarities.constraints)
        self._similarities, self._least = similarities, least
        rows, ranks = np.nonzero(similarities.nearest_scores > least)
        self._first = self._second = np.empty(0, np.int64)
        self._means: Doubles = np.empty(0)
        self._relink(labels[rows], labels[similarities.nearest[rows, ranks]])

    def partners(self, worth: Worth) -> tuple[Indices, Doubles]:
        own = np.concatenate([self._first, self._second])
        other = np.concatenate([self._second, self._first])
        values = worth(np.tile(self._means, 2), own, other)
        value, partner = np.full(len(self), -np.inf), np.full(len(self), len(self) - 1)
        np.maximum.at(value, own, values)
        best = values == value[own]
        np.minimum.at(partner, own[best], other[best])
        return partner, value

    def _contract(self, renumbered: Indices) -> None:
        first, second = renumbered[self._first], renumbered[self._second]
        merged = np.bincount(renumbered) > 1
        stale = merged[first] | merged[second]
        self._first, self._second, self._means = first[~stale], second[~stale], self._means[~stale]
        self._relink(first[stale], second[stale])

    def _relink(self, first: Indices, second: Indices) -> None:
        self._members, self._starts = self._similarities.members(self.labels)
        self._link(self._keys(first, second))
        # A class with more rows than a row has neighbours can fall into unlinked pieces.
        count = min(NEIGHBOURS, len(self) - 1)
        links = np.bincount(np.concatenate([self._first, self._second]), minlength=len(self))
        lonely = links < min(NEIGHBOURS // 2, count)
        if self._least > -np.inf:
            crowded = self._similarities.nearest_scores[:, -1] > self._least
            lonely &= 2 * np.bincount(self.labels, crowded) > self.sizes
        if lonely.any():
            clusters, delegates = np.flatnonzero(lonely), self._members[self._starts]
            others = self._similarities.search(delegates[clusters], delegates, count, silent)[1]
            found = self._keys(np.repeat(clusters, count), self.labels[others.ravel()])
            known = self._first * len(self) + self._second
            self._link(found[~np.isin(found, known, assume_unique=True)])

    def _keys(self, first: Indices, second: Indices) -> Indices:
        """One number for each distinct link between different clusters."""
        keys = np.minimum(first, second) * len(self) + np.maximum(first, second)
        keys = np.sort(keys[first != second])
        return np.asarray(keys[np.diff(keys, prepend=-1) > 0])

    def _link(self, keys: Indices) -> None:
        first, second = keys // len(self), keys % len(self)
        if self._constraints.exist:
            marks = self._constraints.marks(self.labels)
            allowed = np.diff(marks[first].multiply(marks[second]).indptr) == 0
            first, second = first[allowed], second[allowed]
        most = min(max(_PAIRS_A_ROW * len(self.labels) // len(self), _FEWEST_PAIRS), _MOST_PAIRS)
        counts = np.minimum(self.sizes[first] * self.sizes[second], most)
        cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
        blocks = zip(*(np.split(part, cuts) for part in (first, second, counts)), strict=True)
        self._means = np.concatenate([self._means, *(self._mean(*block) for block in blocks)])
        self._first = np.concatenate([self._first, first])
        self._second = np.concatenate([self._second, second])

    def _mean(self, first: Indices, second: Indices, counts: Indices) -> Doubles:
        """Over ``counts`` different pairs a link, in which each cluster's rows take turns."""
        link = np.repeat(np.arange(len(counts)), counts)
        turn: Indices = np.arange(len(link)) - (np.cumsum(counts) - counts)[link]
        height, width = self.sizes[first], self.sizes[second]
        # When both come round together, one slips a place, so that all pairs are met in the end.
        slip: Indices = turn // np.lcm(height, width)[link]
        rows = self._members[self._starts[first][link] + turn % height[link]]
        columns = self._members[self._starts[second][link] + (turn + slip) % width[link]]
        values = self._similarities.at(rows, columns)
        return np.asarray(np.bincount(link, values, len(counts)) / counts)
