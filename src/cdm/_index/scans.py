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


@dataclass(frozen=True)
class Selector:
    """The entries that a scan looks at. By default, all."""

    own: Indices | None = None
    """For each query, the entry that it is itself, and skips."""
    later_only: bool = False
    """Whether it also skips the entries before that one."""
    among: Indices | None = None
    """Only these entries, of which `own` must be some. Ties go to the one listed first."""

    def scan(
        self, index: Index, queries: Queries, step: int
    ) -> Iterator[tuple[Indices, Scores, Diagonal | None]]:
        """For each batch: its queries, their scores against the selection, and what they skip."""
        entries, own = index.entries, self.own
        if self.among is not None:
            entries, order = entries.take(self.among), np.argsort(self.among)
            own = None if own is None else order[np.searchsorted(self.among, own, sorter=order)]
        for positions, batch in queries.batches(step):
            diagonal = None if own is None else Diagonal(own[positions], self.later_only)
            yield positions, index.scores(batch, entries), diagonal

    def entries_at(self, columns: Indices) -> Indices:
        return columns if self.among is None else self.among[columns]


def matrix(index: Index, queries: Queries, out: Floats, advance: Advance) -> Floats:
    step = int(np.clip(_MOST_SCORES // max(out.shape[1], 1), 1024, _BATCH))
    for positions, batch in queries.batches(step):
        first, last = positions[0], positions[-1]
        if last - first + 1 == len(positions):
            sinks.matrix(index.scores(batch), advance, out[first : last + 1])
        else:
            out[positions] = sinks.matrix(index.scores(batch), advance)
    return out


def listed(index: Index, queries: Queries, pairs: Indices, advance: Advance) -> Floats:
    out = np.empty(len(pairs), index.dtype)
    for positions, batch in queries.batches(max(queries.count, 1)):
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
    index: Index, queries: Queries, log_priors: Doubles | None, advance: Advance
) -> tuple[Doubles, Indices, Doubles]:
    """The best score plus log prior of each query, its entry, and the log-sum-exp of all."""
    top, total = np.empty(queries.count), np.empty(queries.count)
    found = np.empty(queries.count, np.int64)
    for positions, batch in queries.batches(_BATCH):
        scores: Scores = index.scores(batch)
        if log_priors is not None:
            scores = Affine(scores, None, np.column_stack([np.ones(len(log_priors)), log_priors]))
        top[positions], found[positions], total[positions] = sinks.softmax(scores, advance)
    return top, found, total
