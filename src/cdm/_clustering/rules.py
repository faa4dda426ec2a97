"""Which clusters merge, and when to stop."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cdm._clustering.clusters import Clusters, Worth
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices

# The mean similarity that a merge must exceed, by the number of clusters before it.
Threshold: TypeAlias = Callable[[Indices], Doubles]

# A straggler has less than this share of the rows of the median row's cluster.
_STRAGGLER_SHARE = 1 / 3


def ratio_threshold(counts: Indices) -> Doubles:
    """Halfway between no prior and that of one pair among so many classes, ``log(counts)``.

    Two clusters hold more evidence than one pair does, but far less than independent pairs would.
    """
    return np.asarray(np.log(counts) / 2)


def probability_threshold(counts: Indices) -> Doubles:
    """For a similarity of ``p_same - 1``, which has its prior in it: more likely than not."""
    return np.full(np.shape(counts), -0.5)


def no_threshold(counts: Indices) -> Doubles:
    return np.full(np.shape(counts), -np.inf)


def link_in_rounds(clusters: Clusters, threshold: Threshold, fewest: int, advance: Advance) -> None:
    """Average linkage, with many merges at a time."""
    while len(clusters) > fewest:
        least = float(threshold(np.array(len(clusters))))
        if not _merge_best(clusters, lambda means, own, other: means, least, fewest, advance):
            return


def absorb_stragglers(clusters: Clusters, fewest: int, advance: Advance) -> None:
    """Let each unusually small cluster join a full one, if that is likelier than a class apart.

    Untypical rows of a class are left over by the linkage, and would each count as a class. The
    prior of a full cluster is its share of the rows. That of a class apart is, after Good and
    Turing, the share of the rows in clusters no larger than the straggler. So where small classes
    are common they stay.
    """
    while len(clusters) > fewest:
        partner, log_odds = _odds_of_joining(clusters)
        movers = _best_first(np.flatnonzero(log_odds > 0), log_odds)[: len(clusters) - fewest]
        if not len(movers):
            return
        clusters.merge(movers, partner[movers])
        advance(len(movers))


def _odds_of_joining(clusters: Clusters) -> tuple[Indices, Doubles]:
    """Each straggler's most similar full cluster, and the log odds that it belongs there."""
    sizes = clusters.sizes
    straggles = sizes < _STRAGGLER_SHARE * np.median(sizes[clusters.labels])
    partner, mean = clusters.partners(
        lambda means, own, other: np.where(straggles[own] & ~straggles[other], means, -np.inf)
    )
    rows_up_to = np.cumsum(np.bincount(sizes, sizes))
    return partner, mean + np.log(sizes[partner] / rows_up_to[sizes])


def reduce_count(clusters: Clusters, threshold: Threshold, most: int, advance: Advance) -> None:
    """Merge beyond the threshold, where that goes against the least evidence.

    The shortfall of a mean is weighted by the sizes, as in Ward's rule. Unweighted, two large
    classes would merge so that one stray row could stay a cluster.
    """
    needed = float(threshold(np.array(len(clusters))))

    def worth(means: Doubles, own: Indices, other: Indices) -> Doubles:
        weights = 1 / (1 / clusters.sizes[own] + 1 / clusters.sizes[other])
        return np.asarray((means - needed) * weights)

    while len(clusters) > most:
        _merge_best(clusters, worth, -np.inf, most, advance)


def _merge_best(
    clusters: Clusters, worth: Worth, least: float, fewest: int, advance: Advance
) -> bool:
    """One round of the best merges that are worth more than ``least``. False if there are none.

    A cluster moves only into a larger one that stays put, so that no chain forms within a round.
    """
    partner, value = clusters.partners(worth)
    # Rounds shrink towards the end, where their order matters.
    limit = max((len(clusters) - fewest) // 3, 1)
    # By chance among equals: by position, sorted rows could merge one pair a round.
    rank = clusters.sizes * len(clusters) + np.random.default_rng(0).permutation(len(clusters))
    moves = (value > least) & (rank < rank[partner])
    if not moves.any():
        return False
    moves &= value >= min(np.partition(value, -limit)[-limit], value[moves].max())
    movers = _best_first(np.flatnonzero(moves & ~moves[partner]), value)[:limit]
    clusters.merge(movers, partner[movers])
    advance(len(movers))
    return True


def _best_first(clusters: Indices, value: Doubles) -> Indices:
    return clusters[np.argsort(-value[clusters], kind="stable")]
