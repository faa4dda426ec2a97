"""Average linkage on listed pairs alone."""

from typing import Any

import numpy as np
import scipy

from cdm._core.rows.linkage import components
from cdm._graph.graph import Graph
from cdm._util.types import Array, Doubles, Floats, Indices

# No one pair counts for more log odds than this, so that many outvote one. Higher, one sure
# pair drags two clusters together; lower, sure pairs count for no more than likely ones.
CLIP = 6.0
# Two clusters of one class would have about this many listed pairs for each row of the smaller.
# Each that they lack counts as these log odds. A higher count or lower odds split large classes.
_EXPECTED, _ABSENT = 3, -4.0
# Clusters that each have this many likely pairs a row with others are parts of a class so large
# that no two share many. They merge once nothing better is left. Fewer let similar classes merge.
_OVERFLOWING = 8
# A cluster of so many rows is little changed by one more, so several may join it in one round.
_SETTLED = 8


def average_linkage(
    graph: Graph, log_odds: Floats, units: Indices | None = None, marks: Any = None
) -> Indices:
    """Labels from 0, after merging for as long as the mean log odds are positive.

    It starts from ``units``. Rows that share a column of the sparse ``marks`` stay apart, as do
    those of one source and those whose log odds are minus infinity.
    """
    labels = np.arange(graph.n_rows) if units is None else units
    marks, count = with_sources(graph.sources, marks), int(labels.max(initial=-1)) + 1
    sums = np.where(log_odds > -np.inf, np.clip(log_odds, -CLIP, CLIP), -np.inf).astype(float)
    one_at_a_time = marks.nnz > 0 or bool(np.isinf(sums).any())
    # Clusters that no chain of likely pairs joins will never merge.
    first, second = labels[graph.left], labels[graph.right]
    parts = components(count, first[sums > 0], second[sums > 0])
    kept = parts[first] == parts[second]
    # Among many rows most have no match, and the rounds need not pass over those.
    is_open = np.bincount(parts)[parts] > 1
    places, parents = np.cumsum(is_open) - 1, np.arange(count)
    kept &= is_open[first]
    opened, sizes = np.flatnonzero(is_open), np.bincount(labels, minlength=count)
    held = (members_of(labels, count) @ marks)[opened] if marks.nnz else None
    links = places[first[kept]], places[second[kept]], sums[kept]
    parents[opened] = opened[_hosts(*links, sizes[opened], held, one_at_a_time)]
    return np.asarray((np.cumsum(parents == np.arange(count)) - 1)[parents][labels])


def _hosts(
    first: Indices, second: Indices, sums: Array, sizes: Indices, held: Any, one_at_a_time: bool
) -> Indices:
    """For each cluster, the one that it ends in. ``held`` has their marks, if there are any."""
    count, kept = len(sizes), np.ones(len(sums), bool)
    counts: Array = np.ones(len(sums))
    parts, parents = components(count, first, second), np.arange(count)
    while (kept := kept & (first != second)).any():
        keys = np.minimum(first, second)[kept] * count + np.maximum(first, second)[kept]
        keys, places = np.unique(keys, return_inverse=True)
        sums, counts = np.bincount(places, sums[kept]), np.bincount(places, counts[kept])
        first, second = np.divmod(keys, count)
        means = _means(sums, counts, sizes[first], sizes[second])
        likely_pairs = np.tile(counts * (sums > 0), 2)
        overflows = np.bincount(np.r_[first, second], likely_pairs, count) >= _OVERFLOWING * sizes
        last_resort = (means <= 0) & (sums > 0) & overflows[first] & overflows[second]
        means[last_resort] = 1e-6 * np.log1p(sums[last_resort])
        likely = np.flatnonzero(means > 0)
        if held is not None:
            likely = likely[np.diff(held[first[likely]].multiply(held[second[likely]]).indptr) == 0]
        if not len(likely):
            break
        # Among equals by chance: by position, a chain of rows would merge one pair a round.
        means = means[likely] + 1e-9 * (keys[likely] * 0.6180339887498949 % 1)
        movers, hosts = _merges(first[likely], second[likely], means, sizes, one_at_a_time)
        active = np.zeros(count, bool)
        active[parts[hosts]] = True
        parents[movers] = hosts
        np.add.at(sizes, hosts, sizes[movers])
        if held is not None:
            held = members_of(parents, count) @ held
        first, second, kept = parents[first], parents[second], active[parts[first]]
    while (parents[parents] != parents).any():
        parents = parents[parents]
    return parents


def mean_links(pairs: Indices, log_odds: Floats, labels: Indices) -> Doubles:
    """For each pair, the mean log odds that put its rows apart or together.

    That is the link of their two clusters, or of the looser row to the cluster that they share.
    """
    n_rows, ends, clipped = (
        len(labels),
        np.sort(labels[pairs], axis=1),
        log_odds.clip(-CLIP, CLIP),
    )
    together = ends[:, 0] == ends[:, 1]
    _, places, counts = np.unique(ends @ (n_rows, 1), return_inverse=True, return_counts=True)
    between = _means(
        np.bincount(places, clipped)[places], counts[places], *np.bincount(labels)[ends].T
    )
    members = pairs[together].ravel()
    within = np.bincount(members, clipped[together].repeat(2), n_rows).astype(np.float64)
    within /= np.bincount(members, minlength=n_rows).clip(1)
    means = np.where(together, within[pairs].min(axis=1), between)
    return np.where(np.abs(means) < CLIP - 0.1, means, log_odds)


def _means(sums: Array, counts: Array, sizes: Indices, others: Indices) -> Doubles:
    due = np.maximum(counts, np.minimum(sizes * others, _EXPECTED * np.minimum(sizes, others)))
    return np.asarray((sums + (due - counts) * _ABSENT) / due)


def _merges(
    first: Indices, second: Indices, means: Floats, sizes: Indices, one_at_a_time: bool
) -> tuple[Indices, Indices]:
    """Clusters that move, each to its best partner, which stays."""
    own, other, means = np.r_[first, second], np.r_[second, first], np.r_[means, means]
    highest, partners = np.zeros(len(sizes)), np.full(len(sizes), len(sizes))
    np.maximum.at(highest, own, means)
    np.minimum.at(partners, own[best := means == highest[own]], other[best])
    clusters = np.flatnonzero(highest)
    partners, means = partners[clusters], highest[clusters]
    theirs = (np.cumsum(highest > 0) - 1)[partners]
    smaller = sizes[clusters] * len(sizes) + clusters < sizes[partners] * len(sizes) + partners
    moves = smaller & (partners[theirs] == clusters)
    if not one_at_a_time:
        nearly_best = means > np.maximum(means[theirs] - 1, 1)
        moves |= ~moves[theirs] & nearly_best & (sizes[partners] >= _SETTLED * sizes[clusters])
        moves &= ~moves[theirs]
    return clusters[moves], partners[moves]


def members_of(labels: Indices, count: int) -> Any:
    places = labels, np.arange(len(labels))
    return scipy.sparse.csr_array((np.ones(len(labels), np.float32), places), (count, len(labels)))


def with_sources(sources: Indices, marks: Any) -> Any:
    rows = np.flatnonzero(sources >= 0)
    parts = np.ones(len(rows), np.float32), (rows, sources[rows])
    own = scipy.sparse.csr_array(parts, (len(sources), int(sources.max(initial=0)) + 1))
    return own if marks is None else scipy.sparse.hstack([own, marks], format="csr")
