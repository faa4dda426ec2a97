"""Searching only the entries that a scorer proposes, as widely as a recall demands."""

from collections.abc import Callable, Iterator

import numpy as np

from cdm._base.scorer import Neighbours, Scorer
from cdm._core.forms.form import Form
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Best, Diagonal, Pairs, Scores, best_of
from cdm._graph.comparisons import item_hashes
from cdm._graph.neighbours import NEIGHBOURS
from cdm._util.progress import Advance, silent
from cdm._util.types import Array, Floats, FloatType, Indices, Mask

# Queries that are also answered exactly, to see how many candidates the recall takes.
_CHECKED = 64
# Candidates cost several times what a scan does for each entry, so beyond this share they stop.
_MOST_SHARE = 1 / 16
_FEWEST = 16


def nearest_entries(
    scorer: Scorer,
    queries: Items,
    entries: Items,
    dtype: FloatType,
    advance: Advance,
    k: int = NEIGHBOURS,
) -> Indices:
    """Some likely matches of each query, filled up with -1: proposed if they can be."""
    if neighbours := scorer.neighbours(queries, entries):
        groups = np.full(len(queries), -1), np.full(len(entries), -1)
        return neighbours.nearest(np.arange(len(queries)), k, groups, advance).astype(np.int64)
    scores = scorer.scores(queries, entries, dtype)
    return sinks.top_k(scores, min(k, len(entries)), None, advance)[1]


def contents_of(scorer: Scorer, items: Items) -> Array:
    """For each item, a hash that its exact copies share."""
    neighbours = scorer.neighbours(items, items)
    return neighbours.contents if neighbours else item_hashes(items)


class Proposed(Scores):
    """``exact``, but for its searches. ``of_rows`` gives the exact scores of some queries."""

    def __init__(
        self,
        exact: Scores,
        of_rows: Callable[[Indices], Scores],
        neighbours: Neighbours,
        recall: float,
    ) -> None:
        super().__init__(exact.shape, exact.dtype, exact.cost)
        self._exact, self._of_rows = exact, of_rows
        self._neighbours, self._recall = neighbours, recall

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        return self._exact.forms(diagonal)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        return self._exact.at(pairs, advance)

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        if (checked := self._checked()) is None:
            return None
        floors = self._exactly(checked, k, diagonal)[0][:, -1:]

        def enough(scores: Floats) -> bool:
            found = np.minimum((scores >= floors).sum(axis=1), k) / k
            return bool(found.mean() - 2 * found.std() / len(found) ** 0.5 >= self._recall)

        if not (width := self._width(checked, max(2 * k, _FEWEST), diagonal, enough)):
            return None
        scores, columns = best_of(*self._scored(np.arange(self.shape[0]), width, diagonal), k)
        if len(short := np.flatnonzero(scores[:, -1] == -np.inf)):
            scores[short], columns[short] = self._exactly(short, k, diagonal)
        advance(self.shape[0] * self.shape[1])
        return scores, columns

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs | None:
        if (checked := self._checked()) is None:
            return None
        own = diagonal and Diagonal(diagonal.own[checked])
        due = sinks.above(self._of_rows(checked), threshold, 2**62, own)
        assert due
        counts = np.bincount(due[0], minlength=len(checked))

        def enough(scores: Floats) -> bool:
            found = (scores >= threshold).sum(axis=1)
            found = np.where(_are_crowded(scores >= threshold), counts, found)
            return bool(found.sum() >= (1 + self._recall) / 2 * counts.sum())

        if not (width := self._width(checked, _FEWEST, diagonal, enough)):
            return None
        scores, columns = self._scored(np.arange(self.shape[0]), width, diagonal)
        reached = scores >= threshold
        crowded = np.flatnonzero(_are_crowded(reached))
        reached[crowded] = False
        if diagonal and diagonal.later_only:
            reached &= columns > diagonal.own[:, None]
        own = diagonal and Diagonal(diagonal.own[crowded], diagonal.later_only)
        if not (rest := sinks.above(self._of_rows(crowded), threshold, most, own)):
            return None
        advance(self.shape[0] * self.shape[1])
        rows = np.r_[np.nonzero(reached)[0], crowded[rest[0]]]
        return rows, np.r_[columns[reached], rest[1]], np.r_[scores[reached], rest[2]]

    def _checked(self) -> Indices | None:
        """None if the check would cost about as much as the exact answer."""
        if self.shape[0] < 2 * _CHECKED:
            return None
        return np.sort(np.random.default_rng(0).choice(self.shape[0], _CHECKED, replace=False))

    def _exactly(self, rows: Indices, k: int, diagonal: Diagonal | None) -> Best:
        return sinks.top_k(self._of_rows(rows), k, diagonal and Diagonal(diagonal.own[rows]))

    def _width(
        self, rows: Indices, width: int, diagonal: Diagonal | None, enough: Callable[[Floats], bool]
    ) -> int | None:
        while width <= _MOST_SHARE * self.shape[1]:
            if enough(self._scored(rows, width, diagonal)[0]):
                return width
            width *= 2
        return None

    def _scored(self, rows: Indices, width: int, diagonal: Diagonal | None) -> tuple[Floats, Array]:
        """The queries' candidates, each once. Minus infinity fills the rest."""
        own = np.full(self.shape[0], -1) if diagonal is None else diagonal.own
        found = self._neighbours.nearest(rows, width, (own, np.arange(self.shape[1])), silent)
        columns = np.sort(found, axis=1).astype(np.int64)
        new = np.diff(columns, axis=1, prepend=-1) > 0
        scores = np.full(columns.shape, -np.inf, self.dtype)
        pairs = np.column_stack([rows[np.nonzero(new)[0]], columns[new]])
        scores[new] = self._exact.at(pairs, silent)
        return scores, columns


def _are_crowded(reached: Mask) -> Mask:
    """A query whose candidates often reach the threshold may have any number more, so it scans."""
    return np.asarray(3 * reached.sum(axis=1) > reached.shape[1])
