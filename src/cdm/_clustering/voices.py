"""Rows in time order, which are mostly of a few classes and are far from independent.

Windows of one utterance form tight groups, but those differ little beside their own noise. So a
split counts only if its halves differ by a good share of that noise, however many rows they have.
"""

import numpy as np

from cdm._graph.comparisons import Comparisons
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbourhood import NEAREST, Neighbourhood, OfPairs
from cdm._graph.tree import held_marks
from cdm._util.types import Doubles, Indices

# The least gap between two equal halves, over the distance within them. Lower splits a lone
# speaker by utterance; higher joins speakers who share a microphone.
_LEAST_GAP = 0.16
# Windows overlap for as long as each step in time adds this share to their distance.
_RISE = 0.05
# A split this clear counts even if those before it do not, as among many equal classes.
_PLAIN_GAP = 0.65
# The clusters that merging starts from, the rows that stand for them, and the pairs by which the
# noise of each is drawn to that of all. More of the first two only cost time.
PIECES, _MOST_ROWS, _SHRINK = 32, 800, 8


def overlap(distance: OfPairs, n_rows: int) -> int:
    """How many of the following rows share part of a row's window."""
    rows, last = np.arange(n_rows)[:: n_rows // _MOST_ROWS + 1], 0.0
    for lag in range(1, n_rows // 4 + 1):
        early = rows[rows + lag < n_rows]
        # A low quantile is of one class even where turns are short.
        near = np.quantile(distance(np.column_stack([early, early + lag])), 0.25)
        if near <= (1 + _RISE) * last or lag > NEAREST:
            return lag - 2 if lag > 1 else 0
        last = near
    return max(n_rows // 4 - 1, 0)


def beyond(compared: Comparisons, sources: Indices) -> tuple[Neighbourhood, int]:
    """The neighbours of each row among those that it does not overlap, and the overlap."""
    n_rows = len(compared)
    nearest = compared.nearest(min(3 * NEAREST, n_rows - 1))
    lag = overlap(Neighbourhood.of(nearest[:, :1], sources, compared.raw).distance, n_rows)
    overlaps = np.abs(nearest - np.arange(n_rows)[:, None]) <= lag
    kept = np.argsort(overlaps, axis=1, kind="stable")[:, : min(NEAREST, n_rows - 1 - 2 * lag)]
    return Neighbourhood.of(np.take_along_axis(nearest, kept, 1), sources, compared.raw), lag


def clear_classes(
    pieces: Indices, distance: OfPairs, lag: int, knowledge: Knowledge, most: int
) -> Indices:
    """Merges the pieces by Ward's rule, and undoes the last merges as far as they are clear.

    A single odd row is always clear, so the result has at ``most`` so many classes.
    """
    sizes, count = np.bincount(pieces).astype(np.float64), int(pieces.max()) + 1
    sums, counts = _between(pieces, distance, lag)
    held = held_marks(knowledge, pieces)
    clashes, alive = (held @ held.T).toarray(), np.ones(count, bool)
    owners, clarities = [np.arange(count)], []
    while (allowed := np.triu(np.outer(alive, alive) & (clashes == 0), 1)).any():
        # A piece with few pairs of its own is taken to be as noisy as the others.
        pooled = (np.trace(sums) + 1e-9) / (np.trace(counts) + 1e-9)
        within = (sums.diagonal() + _SHRINK * pooled) / (counts.diagonal() + _SHRINK)
        noise = (within[:, None] + within) / 2
        gaps = (sums + 1e-9 * noise) / (counts + 1e-9) / (noise + 1e-12) - 1
        weights = 1 / (1 / sizes[:, None] + 1 / sizes)
        host, guest = divmod(int(np.where(allowed, weights * gaps, np.inf).argmin()), count)
        for table in (sums, counts, clashes, sums.T, counts.T, clashes.T):
            table[host] += table[guest]
            table[guest] = 0
        sizes[host] += sizes[guest]
        alive[guest] = False
        owners.append(np.where(owners[-1] == guest, host, owners[-1]))
        typical = sizes[alive] @ sizes[alive] / len(pieces)
        clarities.append(gaps[host, guest] * np.sqrt(4 * weights[host, guest] / typical))
    made = least = min(max(count - most, 0), len(clarities))
    made += int(np.argmax(np.r_[clarities[made:], np.inf] > _PLAIN_GAP))
    while made > least and clarities[made - 1] > _LEAST_GAP:
        made -= 1
    return np.unique(owners[made][pieces], return_inverse=True)[1]


def _between(pieces: Indices, distance: OfPairs, lag: int) -> tuple[Doubles, Doubles]:
    """For every two pieces, the sum and the count of distances of rows that do not overlap."""
    count, strides = int(pieces.max()) + 1, 1 + np.bincount(pieces) * PIECES // (2 * _MOST_ROWS)
    order = np.argsort(pieces, kind="stable")
    rows = order[np.arange(len(order)) % strides[pieces[order]] == 0]
    pairs = rows[np.column_stack(np.triu_indices(len(rows), 1))]
    pairs = pairs[np.abs(pairs[:, 0] - pairs[:, 1]) > lag]
    cells, weights = pieces[pairs] @ [count, 1], strides[pieces[pairs]].prod(axis=1)
    sums, counts = (
        np.bincount(cells, own, count**2).reshape(count, count).astype(np.float64)
        for own in (weights * distance(pairs), weights)
    )
    return sums + sums.T, counts + counts.T
