"""Each question to a gallery, as a sink over batches of queries. Arguments are already checked."""

import numpy as np

from cdm._engine import sinks
from cdm._engine.scores import Affine, Diagonal, Scores
from cdm._index.index import Entries
from cdm._index.queries import Queries
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Floats, Indices

_BATCH = 8160
# Candidates held at once by a search, and scores by a matrix on its way to scattered rows.
_MOST_CANDIDATES = 2**20
_MOST_SCORES = 2**24


def matrix(queries: Queries, entries: Entries, out: Floats, advance: Advance) -> Floats:
    step = int(np.clip(_MOST_SCORES // max(out.shape[1], 1), 1024, _BATCH))
    for positions, batch in queries.batches(step):
        first, last = positions[0], positions[-1]
        if last - first + 1 == len(positions):
            sinks.matrix(entries.scores(batch), advance, out[first : last + 1])
        else:
            out[positions] = sinks.matrix(entries.scores(batch), advance)
    return out


def listed(queries: Queries, entries: Entries, pairs: Indices, advance: Advance) -> Floats:
    out = np.empty(len(pairs), entries.dtype)
    for positions, batch in queries.batches(max(queries.count, 1)):
        if len(positions) == queries.count:
            return entries.scores(batch).at(pairs, advance)
        local = np.full(queries.count, -1)
        local[positions] = np.arange(len(positions))
        rows = local[pairs[:, 0]]
        if len(own := np.flatnonzero(rows >= 0)):
            wanted = np.column_stack([rows[own], pairs[own, 1]])
            out[own] = entries.scores(batch).at(wanted, advance)
    return out


def best(
    queries: Queries, entries: Entries, k: int, skip_own: bool, advance: Advance
) -> tuple[Floats, Indices]:
    similarity = sinks.allocate((queries.count, k), entries.dtype)
    index = np.empty(similarity.shape, np.int64)
    for positions, batch in queries.batches(int(np.clip(_MOST_CANDIDATES // k, 48, _BATCH))):
        diagonal = Diagonal(positions) if skip_own else None
        similarity[positions], index[positions] = sinks.top_k(
            entries.scores(batch), k, diagonal, advance
        )
    return similarity, index


def above(
    queries: Queries,
    entries: Entries,
    threshold: float,
    max_pairs: int,
    skip_own: bool,
    advance: Advance,
) -> tuple[Indices, Indices, Floats]:
    parts: list[tuple[Indices, Indices, Floats]] = [
        (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, entries.dtype))
    ]
    room, width = min(max_pairs, 2**62), 0
    for positions, batch in queries.batches(_BATCH):
        diagonal = Diagonal(positions, entries.measure._symmetric) if skip_own else None
        scores = entries.scores(batch)
        found = sinks.above(scores, threshold, room, diagonal, advance)
        if found is None:
            raise ValueError(
                f"More than max_pairs={max_pairs:,} pairs reach threshold={threshold}. "
                "Raise either of them, or use search."
            )
        parts.append((positions[found[0]], found[1], found[2]))
        room, width = room - len(found[0]), scores.shape[1]
    query, index, similarity = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(query * width + index)
    return query[order], index[order], similarity[order]


def likeliest(
    queries: Queries, entries: Entries, log_priors: Doubles | None, advance: Advance
) -> tuple[Doubles, Indices, Doubles]:
    """The best score plus log prior of each query, its entry, and the log-sum-exp of all."""
    top, total = np.empty(queries.count), np.empty(queries.count)
    index = np.empty(queries.count, np.int64)
    for positions, batch in queries.batches(_BATCH):
        scores: Scores = entries.scores(batch)
        if log_priors is not None:
            scores = Affine(scores, None, np.column_stack([np.ones(len(log_priors)), log_priors]))
        top[positions], index[positions], total[positions] = sinks.softmax(scores, advance)
    return top, index, total
