"""The scores that clustering asks for, from a matrix or from an index. They are symmetric."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from cdm._clustering.clusters import check_finite
from cdm._clustering.constraints import Constraints
from cdm._core.forms.form import Dense
from cdm._engine import sinks
from cdm._engine.blocks import row_blocks
from cdm._engine.scores import Compiled, Diagonal
from cdm._index import scans
from cdm._index.index import Index
from cdm._index.queries import Queries
from cdm._index.scans import Selector
from cdm._util.progress import Advance, silent
from cdm._util.types import Doubles, Floats, Indices

NEIGHBOURS = 12
_PAIRS_AT_ONCE = 2**20
_RANDOM_PAIRS = 200_000
_MEMBERS_COMPARED = 16
# From so many rows on, neighbours come from partitions.
_LEAST_ROWS_TO_PARTITION, _RECALL = 100_000, 0.95


class Similarities(ABC):
    nearest: Indices
    """``(n, k)`` each row's most similar others; of the other side, if there are two."""
    nearest_scores: Doubles
    """Minus infinity where the pair may not merge."""

    def __init__(self, constraints: Constraints) -> None:
        self.constraints, self.rows = constraints, np.arange(len(constraints.known))

    def __len__(self) -> int:
        return len(self.rows)

    @abstractmethod
    def at(self, first: Indices, second: Indices) -> Doubles: ...

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Floats: ...

    @abstractmethod
    def search(
        self, rows: Indices, among: Indices | None, k: int, advance: Advance
    ) -> tuple[Floats, Indices]:
        """Among all other rows, or among some, which hold all of these rows or none."""

    @abstractmethod
    def mean_with(self, rows: Indices, clusters: Indices, labels: Indices) -> Doubles:
        """Each row's mean similarity to the other members of a cluster; NaN if there are none."""

    @abstractmethod
    def survey(self) -> Iterator[tuple[Indices, Indices, Floats, float]]:
        """Two rows, their score, and how many ordered pairs it stands for. Arrays may broadcast."""

    @cached_property
    def diagonal(self) -> Doubles:
        return self.at(self.rows, self.rows)

    def _find_nearest(self, advance: Advance) -> None:
        if self.constraints.two_sides:
            sides = [np.flatnonzero(self.constraints.groups == side) for side in (0, 1)]
            k = min(NEIGHBOURS, max(map(len, sides)))
            self.nearest, scores = np.tile(self.rows[:, None], k), np.full((len(self), k), -np.inf)
            for own, other in (sides, sides[::-1]):
                most = min(k, len(other))
                scores[own, :most], self.nearest[own, :most] = self.search(
                    own, other, most, advance
                )
        else:
            found, self.nearest = self.search(
                self.rows, None, min(NEIGHBOURS, len(self) - 1), advance
            )
            scores = found.astype(np.float64)
        if self.constraints.exist:
            scores[self.constraints.forbids(self.rows[:, None], self.nearest)] = -np.inf
        self.nearest_scores = scores


class FromMatrix(Similarities):
    def __init__(self, matrix: Floats, constraints: Constraints) -> None:
        super().__init__(constraints)
        check_finite(matrix)
        self.matrix = matrix
        self._find_nearest(silent)

    def at(self, first: Indices, second: Indices) -> Doubles:
        return self.matrix[first, second].astype(np.float64)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self.matrix[np.ix_(rows, columns)]

    def search(
        self, rows: Indices, among: Indices | None, k: int, advance: Advance
    ) -> tuple[Floats, Indices]:
        if among is None:
            return sinks.top_k(Compiled(Dense(self.matrix), self.matrix.dtype), k, Diagonal(rows))
        scores, places = sinks.top_k(Compiled(Dense(self.block(rows, among)), self.matrix.dtype), k)
        return scores, among[places]

    def mean_with(self, rows: Indices, clusters: Indices, labels: Indices) -> Doubles:
        members = sparse.csr_array((np.ones(len(labels), self.matrix.dtype), (labels, self.rows)))
        inside = labels[rows] == clusters
        sums = (members @ self.matrix)[clusters, rows] - inside * self.diagonal[rows]
        counts = np.bincount(labels)[clusters] - inside
        return np.asarray(sums / np.where(counts, counts, np.nan))

    def survey(self) -> Iterator[tuple[Indices, Indices, Floats, float]]:
        for block in row_blocks(len(self), len(self)):
            yield self.rows[block, None], self.rows[None], self.matrix[block], 1


class FromIndex(Similarities):
    """In memory that grows with the rows: large clusters are judged by a sample of their rows."""

    def __init__(self, index: Index, constraints: Constraints, advance: Advance = silent) -> None:
        super().__init__(constraints)
        if len(index) >= _LEAST_ROWS_TO_PARTITION:
            index = index.partitioned()
        self.index, self._scores = index, index.scores(index.entries)
        self._shuffled = np.random.default_rng(0).permutation(len(index))
        self._find_nearest(advance)

    def at(self, first: Indices, second: Indices) -> Doubles:
        values = self._scores.at(np.column_stack([first, second]), silent).astype(np.float64)
        if not self.index.scorer.symmetric:
            values = (values + self._scores.at(np.column_stack([second, first]), silent)) / 2
        check_finite(values.astype(self.index.dtype))
        return values

    def block(self, rows: Indices, columns: Indices) -> Floats:
        take = self.index.entries.take
        values = sinks.matrix(self.index.scores(take(rows), columns))
        if not self.index.scorer.symmetric:
            values = (values + sinks.matrix(self.index.scores(take(columns), rows)).T) / 2
        return values

    def search(
        self, rows: Indices, among: Indices | None, k: int, advance: Advance
    ) -> tuple[Floats, Indices]:
        skips = among is None or bool(np.isin(rows[0], among))
        queries = Queries(len(rows), lambda some: self.index.entries.take(rows[some]))
        selector = Selector(rows if skips else None, among=among, recall=_RECALL)
        return scans.best(self.index, queries, k, selector, advance)

    def members(self, labels: Indices) -> tuple[Indices, Indices]:
        """All rows, cluster by cluster and shuffled within each; and where each cluster starts."""
        sizes = np.bincount(labels)
        order = np.argsort(labels[self._shuffled], kind="stable")
        return self._shuffled[order], np.cumsum(sizes) - sizes

    def mean_with(self, rows: Indices, clusters: Indices, labels: Indices) -> Doubles:
        (members, starts), sizes = self.members(labels), np.bincount(labels)
        means = np.empty(len(rows))
        for block in np.array_split(
            np.arange(len(rows)), 1 + len(rows) * _MEMBERS_COMPARED // _PAIRS_AT_ONCE
        ):
            link, turn = np.nonzero(np.arange(_MEMBERS_COMPARED) < sizes[clusters[block], None])
            own, others = rows[block][link], members[starts[clusters[block]][link] + turn]
            link, own, others = (part[own != others] for part in (link, own, others))
            counts = np.bincount(link, minlength=len(block))
            sums = np.bincount(link, self._recalled(own, others), len(block))
            means[block] = sums / np.where(counts, counts, np.nan)
        return means

    def _recalled(self, first: Indices, second: Indices) -> Doubles:
        """As `at`. Most pairs of small clusters are neighbours, whose scores are known."""
        ranks = (self.nearest[first] == second[:, None]).argmax(axis=1)
        values: Doubles = self.nearest_scores[first, ranks]
        known = (self.nearest[first, ranks] == second) & np.isfinite(values)
        new = ~known | (not self.index.scorer.symmetric)
        values[new] = self.at(first[new], second[new])
        return values

    def survey(self) -> Iterator[tuple[Indices, Indices, Floats, float]]:
        """Neighbours hold the matches of small classes, and random pairs those of large ones."""
        yield self.rows[:, None], self.nearest, self.nearest_scores, 1
        n_pairs = len(self) * (len(self) - 1)
        first, second = np.random.default_rng(0).integers(
            len(self), size=(2, min(_RANDOM_PAIRS, 4 * n_pairs))
        )
        weight = len(self) ** 2 / len(first)
        further = (self.nearest[first] != second[:, None]).all(axis=1)
        yield first[further], second[further], self.at(first[further], second[further]), weight
