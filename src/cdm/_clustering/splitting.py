"""Cutting a cluster in two, by what sets its halves apart rather than by the level of their scores.

The rows of one recording share a channel, which raises all their scores alike. The gap between the
mean similarity within two halves and that between them does not depend on it.
"""

import heapq
from dataclasses import dataclass

import numpy as np
import scipy

from cdm._clustering.similarities import Similarities
from cdm._engine.blocks import row_blocks
from cdm._util.types import Indices

_SAMPLE = 400
_LEAST_HALF = 8
# Only clusters with this share of the rows are examined, so there are few.
_LEAST_SHARE = 0.02
_LEAST_GAP = 3.0
# The gap, over what a match falls short of a row with itself, that shows two classes; and that
# which makes a better use of a given count than a stray row does.
PLAIN, LIKELY = 0.7, 0.3


@dataclass(frozen=True)
class _Cut:
    gain: float
    """Ward's: the gap, weighted by the sizes."""
    clarity: float
    halves: tuple[Indices, Indices]


def split_plain_mixtures(
    similarities: Similarities, labels: Indices, clarity: float = PLAIN, most: float = np.inf
) -> Indices:
    """Split large clusters while their halves differ clearly, at most so many times."""
    least = max(2 * _LEAST_HALF, _LEAST_SHARE * len(labels))
    return _split(similarities, labels, least, _LEAST_HALF, clarity, most)


def split_until(similarities: Similarities, labels: Indices, count: int) -> Indices:
    """Among a few clusters, a missing class is a large one. Among many, the weakest merge goes."""
    least_half = 1 if count * _LEAST_SHARE < 0.5 else 0
    return _split(similarities, labels, 2, least_half, -np.inf, count - labels.max() - 1)


def _split(
    similarities: Similarities,
    labels: Indices,
    least: float,
    least_half: int,
    clarity: float,
    most: float,
) -> Indices:
    labels, sizes = labels.copy(), np.bincount(labels)
    queue: list[tuple[float, int, _Cut]] = []

    def offer(rows: Indices) -> None:
        cut = _best_cut(similarities, rows, least_half) if len(rows) >= least else None
        if cut and cut.clarity >= clarity:
            heapq.heappush(queue, (-cut.gain, int(rows[0]), cut))

    order, ends, count = np.argsort(labels, kind="stable"), np.cumsum(sizes), len(sizes)
    for cluster in np.flatnonzero(sizes >= least):
        offer(order[ends[cluster] - sizes[cluster] : ends[cluster]])
    while queue and count - len(sizes) < most:
        halves = heapq.heappop(queue)[2].halves
        labels[halves[1]], count = count, count + 1
        for half in halves:
            offer(half)
    return labels


def _best_cut(similarities: Similarities, rows: Indices, least_half: int) -> _Cut | None:
    """The merge with the most gain in the tree of a sample; the other rows take the nearer side.

    With a ``least_half`` of 0, sizes do not count, and that is the merge with the lowest mean.
    """
    known = similarities.constraints.known[rows] >= 0
    if known.all():
        return None
    sample = rows if len(rows) <= _SAMPLE else np.random.default_rng(0).choice(rows, _SAMPLE, False)
    scores = similarities.block(sample, sample).astype(np.float64)
    distances = scipy.spatial.distance.squareform(scores.max() - scores, checks=False)
    tree = scipy.cluster.hierarchy.linkage(distances, "average")
    children, between = tree[:, :2].astype(np.int64), scores.max() - tree[:, 2]
    sizes = np.r_[np.ones(len(sample)), tree[:, 3]]
    sums, own = np.zeros((2, len(sizes)))
    own[: len(sample)], members = scores.diagonal(), [[row] for row in range(len(sample))]
    for node, ((a, b), mean) in enumerate(
        zip(children.tolist(), between, strict=True), len(sample)
    ):
        sums[node], own[node] = sums[a] + sums[b] + 2 * mean * sizes[a] * sizes[b], own[a] + own[b]
        members.append(members[a] + members[b])
    with_itself = (sums + own) / sizes**2
    gains = (with_itself[children].mean(axis=1) - between) / (1 / sizes[children]).sum(axis=1)
    gains = gains * len(rows) / len(sample) if least_half else -between
    gains[sizes[children].min(axis=1) < least_half] = -np.inf
    if gains[best := int(gains.argmax())] == -np.inf:
        return None
    pair = children[best]
    within = np.mean(sums[pair] / np.maximum(sizes[pair] * (sizes[pair] - 1), 1))
    gap, noise = within - between[best], np.mean(own[pair] / sizes[pair]) - within

    cores = [sample[members[node]] for node in pair]
    leans = np.concatenate(
        [
            similarities.block(rows[block], cores[1]).mean(axis=1)
            - similarities.block(rows[block], cores[0]).mean(axis=1)
            for block in row_blocks(len(rows), len(sample))
        ]
    )
    second = leans > (with_itself[pair[1]] - with_itself[pair[0]]) / 2
    second[known] = 2 * second[known].sum() > known.sum()
    if second.all() or not second.any():
        second = np.arange(len(rows)) == np.where(known, -np.inf, leans).argmax()
    clarity = gap / max(noise, 1e-12) if gap > _LEAST_GAP else 0.0
    return _Cut(gains[best], clarity, (rows[~second], rows[second]))
