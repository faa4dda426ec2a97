"""Mean similarities between neighbouring clusters only, in memory that grows with the rows.

The neighbour graph says which clusters to compare, but not how alike they are: its own edges are
the best of their pairs, and would chain classes together. Each link's mean is scored afresh.
"""

import numpy as np

from cdm._clustering.clusters import Clusters, Worth, check_finite
from cdm._index import scans
from cdm._index.index import Index
from cdm._index.queries import Queries
from cdm._index.scans import Selector
from cdm._util.progress import Advance, silent
from cdm._util.types import Doubles, Indices

_NEIGHBOURS = 12
_PAIRS_AT_ONCE = 2**20
# The pairs that stand for two clusters grow with the average cluster, between these bounds.
_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_A_ROW = 64, 1024, 8


class GraphClusters(Clusters):
    """Clusters with links ``first < second``, each with its mean. All start as single rows."""

    def __init__(self, index: Index, advance: Advance = silent) -> None:
        n_rows = len(index)
        super().__init__(np.arange(n_rows))
        self._index, self._scores = index, index.scores(index.entries)
        self._shuffled = np.random.default_rng(0).permutation(n_rows)
        self._first = self._second = np.empty(0, np.int64)
        self._means: Doubles = np.empty(0)
        self._contract(self.labels, advance)

    def partners(self, worth: Worth) -> tuple[Indices, Doubles]:
        own = np.concatenate([self._first, self._second])
        other = np.concatenate([self._second, self._first])
        values = worth(np.tile(self._means, 2), own, other)
        value, partner = np.full(len(self), -np.inf), np.full(len(self), len(self))
        np.maximum.at(value, own, values)
        best = values == value[own]
        np.minimum.at(partner, own[best], other[best])
        return partner, value

    def _contract(self, renumbered: Indices, advance: Advance = silent) -> None:
        self._members = self._shuffled[np.argsort(self.labels[self._shuffled], kind="stable")]
        self._starts = np.cumsum(self.sizes) - self.sizes
        first, second = renumbered[self._first], renumbered[self._second]
        merged = np.bincount(renumbered) > 1
        stale = merged[first] | merged[second]
        self._first, self._second, self._means = first[~stale], second[~stale], self._means[~stale]
        self._link(self._keys(first[stale], second[stale]))

        # A class with more rows than a row has neighbours can fall into unlinked pieces.
        count = min(_NEIGHBOURS, len(self) - 1)
        links = np.bincount(np.concatenate([self._first, self._second]), minlength=len(self))
        if len(lonely := np.flatnonzero(links < min(_NEIGHBOURS // 2, count))):
            found = self._keys(np.repeat(lonely, count), self._search(lonely, count, advance))
            known = self._first * len(self) + self._second
            self._link(found[~np.isin(found, known, assume_unique=True)])

    def _search(self, clusters: Indices, count: int, advance: Advance) -> Indices:
        """The nearest others of some clusters, one after another, judged by a row of each."""
        index, delegates = self._index, self._members[self._starts]
        own = delegates[clusters]
        selector = Selector(own, among=delegates if len(self) < len(index) else None)
        queries = Queries(len(own), lambda some: index.entries.take(own[some]))
        return self.labels[scans.best(index, queries, count, selector, advance)[1].ravel()]

    def _keys(self, first: Indices, second: Indices) -> Indices:
        """One number for each distinct link between different clusters."""
        keys = np.minimum(first, second) * len(self) + np.maximum(first, second)
        keys = np.sort(keys[first != second])
        return np.asarray(keys[np.diff(keys, prepend=-1) > 0])

    def _link(self, keys: Indices) -> None:
        first, second = np.divmod(keys, len(self))
        most = np.clip(_PAIRS_A_ROW * len(self.labels) // len(self), _FEWEST_PAIRS, _MOST_PAIRS)
        counts = np.minimum(self.sizes[first] * self.sizes[second], most)
        cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
        blocks = zip(*(np.split(part, cuts) for part in (first, second, counts)), strict=True)
        self._means = np.concatenate([self._means, *(self._mean(*block) for block in blocks)])
        self._first = np.concatenate([self._first, first])
        self._second = np.concatenate([self._second, second])

    def _mean(self, first: Indices, second: Indices, counts: Indices) -> Doubles:
        """Over ``counts`` different pairs a link, in which each cluster's rows take turns."""
        link = np.repeat(np.arange(len(counts)), counts)
        turn = np.arange(len(link)) - (np.cumsum(counts) - counts)[link]
        height, width = self.sizes[first], self.sizes[second]
        # When both come round together, one slips a place, so that all pairs are met in the end.
        slip = turn // np.lcm(height, width)[link]
        rows = self._members[self._starts[first][link] + turn % height[link]]
        columns = self._members[self._starts[second][link] + (turn + slip) % width[link]]
        values = self._scores.at(np.column_stack([rows, columns]), silent)
        if not self._index.scorer.symmetric:
            values = (values + self._scores.at(np.column_stack([columns, rows]), silent)) / 2
        check_finite(values)
        return np.asarray(np.bincount(link, values, len(counts)) / counts)
