"""Each question to an index, as a sink over batches of queries. Arguments are already checked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm._engine import sinks
from cdm._engine.scores import Affine, Diagonal, Scores
from cdm._index.index import Index
from cdm._index.queries import Queries
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Floats, Indices

_BATCH = 8160
# Candidates held at once by a search, and scores by a matrix on its way to scattered rows.
_MOST_CANDIDATES = 2**20
_MOST_SCORES = 2**24
# Scoring each pair once takes all the queries at once, and so holds this many candidates.
_MOST_MIRRORED = 2**21


@dataclass(frozen=True)
class Selector:
    """The entries that a scan looks at. By default, all."""

    own: Indices | None = None
    """For each query, the entry that it is itself, and skips."""
    later_only: bool = False
    """Whether it also skips the entries before that one."""
    among: Indices | None = None
    """Only these entries. Ties go to the one listed first."""
    recall: float | None = None
    """Only as many of the partitions as this needs."""

    def scan(
        self, index: Index, queries: Queries, step: int
    ) -> Iterator[tuple[Indices, Scores, Diagonal | None]]:
        """For each batch: its queries, their scores against the selection, and what they skip."""
        view, own = index.view(self.among, self.recall), self.own
        if own is not None and self.among is not None:
            columns = np.full(len(index), -1)
            columns[self.among] = np.arange(len(self.among))
            own = columns[own]
        for positions, batch in queries.batches(step) if len(view) else ():
            mirrored = len(positions) == len(view) and self.is_mirrored(index, queries)
            diagonal = None if own is None else Diagonal(own[positions], self.later_only, mirrored)
            yield positions, view.scores(batch), diagonal

    def is_mirrored(self, index: Index, queries: Queries) -> bool:
        """Whether a symmetric measure compares all the entries with each other."""
        if self.own is None or self.among is not None or not index.scorer.symmetric:
            return False
        return queries.count == len(index) and bool((self.own == np.arange(len(index))).all())

    def count(self, index: Index) -> int:
        return len(index if self.among is None else self.among)

    def entries_at(self, columns: Indices) -> Indices:
        return columns if self.among is None else self.among[columns]


def matrix(
    index: Index, queries: Queries, out: Floats, selector: Selector, advance: Advance
) -> Floats:
    step = int(np.clip(_MOST_SCORES // max(out.shape[1], 1), 1024, _BATCH))
    for positions, scores, _ in selector.scan(index, queries, step):
        first, last = positions[0], positions[-1]
        if last - first + 1 == len(positions):
            sinks.matrix(scores, advance, out[first : last + 1])
        else:
            out[positions] = sinks.matrix(scores, advance)
    return out


def listed(index: Index, queries: Queries, pairs: Indices, advance: Advance) -> Floats:
    out = np.empty(len(pairs), index.dtype)
    for positions, batch in queries.batches(queries.count) if len(pairs) else ():
        if len(positions) == queries.count:
            return index.scores(batch).at(pairs, advance)
        local = np.full(queries.count, -1)
        local[positions] = np.arange(len(positions))
        rows = local[pairs[:, 0]]
        if len(own := np.flatnonzero(rows >= 0)):
            wanted = np.column_stack([rows[own], pairs[own, 1]])
            out[own] = index.scores(batch).at(wanted, advance)
    return out


def best(
    index: Index, queries: Queries, k: int, selector: Selector, advance: Advance
) -> tuple[Floats, Indices]:
    similarity = sinks.allocate((queries.count, k), index.dtype)
    found = np.empty(similarity.shape, np.int64)
    step = min(max(_MOST_CANDIDATES // k, 48), _BATCH)
    exact = not (selector.recall and index.partitions)
    if exact and k * queries.count <= _MOST_MIRRORED and selector.is_mirrored(index, queries):
        step = max(queries.count, 1)
    for positions, scores, diagonal in selector.scan(index, queries, step):
        similarity[positions], found[positions] = sinks.top_k(scores, k, diagonal, advance)
    return similarity, selector.entries_at(found)


def above(
    index: Index,
    queries: Queries,
    threshold: float,
    max_pairs: int,
    selector: Selector,
    advance: Advance,
) -> tuple[Indices, Indices, Floats]:
    parts: list[tuple[Indices, Indices, Floats]] = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, index.dtype))
    ]
    room, width = min(max_pairs, 2**62), 0
    for positions, scores, diagonal in selector.scan(index, queries, _BATCH):
        found = sinks.above(scores, threshold, room, diagonal, advance)
        if found is None:
            raise ValueError(
                f"More than max_pairs={max_pairs:,} pairs reach threshold={threshold}. "
                "Raise either of them, or use search."
            )
        parts.append((positions[found[0]], found[1], found[2]))
        room, width = room - len(found[0]), scores.shape[1]
    query, column, similarity = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(query * width + column)
    return query[order], selector.entries_at(column[order]), similarity[order]


def likeliest(
    index: Index, queries: Queries, log_priors: Doubles | None, selector: Selector, advance: Advance
) -> tuple[Doubles, Indices, Doubles]:
    """The best score plus log prior of each query, its entry, and the log-sum-exp of all."""
    top, total = np.empty(queries.count), np.empty(queries.count)
    found = np.empty(queries.count, np.int64)
    for positions, scores, _ in selector.scan(index, queries, _BATCH):
        if log_priors is not None:
            scores = Affine(scores, None, np.column_stack([np.ones(len(log_priors)), log_priors]))
        top[positions], found[positions], total[positions] = sinks.softmax(scores, advance)
    return top, selector.entries_at(found), total
