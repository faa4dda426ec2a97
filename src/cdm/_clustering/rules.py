"""Which clusters merge, and when to stop."""

import numpy as np

from cdm._clustering.clusters import Clusters, Worth
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Indices

# A straggler has less than this share of the rows of the median row's cluster.
_STRAGGLER_SHARE = 1 / 3
# Once stragglers hold this share of the rows, small classes are real. One must then reach the
# threshold to join a full cluster. With none, it may fall this many nats short.
_COMMON_SHARE, _MOST_SHORTFALL = 0.15, 3
# Single rows are strays if they are fewer than this share of the rows.
STRAY_SHARE = 0.03


def typical_size(labels: Indices) -> float:
    """That of the median row's cluster."""
    return float(np.median(np.bincount(labels)[labels]))


def link_in_rounds(clusters: Clusters, threshold: float, fewest: int, advance: Advance) -> None:
    """Average linkage, with many merges at a time."""
    while len(clusters) > fewest:
        if not _merge_best(clusters, lambda means, own, other: means, threshold, fewest, advance):
            return


def absorb_stragglers(clusters: Clusters, threshold: float, advance: Advance) -> None:
    """Let each unusually small cluster join a full one, if that is likelier than a class apart.

    Untypical rows of a class are left over by the linkage, and would each count as a class. The
    prior of a full cluster is its share of the rows. That of a class apart is, after Good and
    Turing, the share of the rows in clusters no larger than the straggler. So where small classes
    are common they stay.
    """
    sizes = clusters.sizes
    share = sizes[sizes < _STRAGGLER_SHARE * typical_size(clusters.labels)].sum() / sizes.sum()
    # A high threshold comes from many classes, among which the prior below is strict enough.
    least = min(threshold, 2 - threshold) - _MOST_SHORTFALL * max(1 - share / _COMMON_SHARE, 0)
    while share and len(clusters) > 1:
        partner, log_odds = _odds_of_joining(clusters, least)
        movers = _best_first(np.flatnonzero(log_odds > 0), log_odds)
        if not len(movers := movers[clusters.compatible(movers, partner[movers])]):
            return
        clusters.merge(movers, partner[movers])
        advance(len(movers))


def absorb_fragments(clusters: Clusters, least: float) -> None:
    """Under overconfident scores: join each small cluster to a full one that it reaches."""
    small = clusters.sizes < _STRAGGLER_SHARE * typical_size(clusters.labels)
    partner, mean = clusters.partners(
        lambda means, own, other: np.where(small[own] & ~small[other], means, -np.inf)
    )
    movers = _best_first(np.flatnonzero(mean > least), mean)
    if len(movers := movers[clusters.compatible(movers, partner[movers])]):
        clusters.merge(movers, partner[movers])


def _odds_of_joining(clusters: Clusters, least: float) -> tuple[Indices, Doubles]:
    """Each straggler's most similar full cluster, and the log odds that it belongs there."""
    sizes = clusters.sizes
    straggles = sizes < _STRAGGLER_SHARE * typical_size(clusters.labels)
    partner, mean = clusters.partners(
        lambda means, own, other: np.where(straggles[own] & ~straggles[other], means, -np.inf)
    )
    rows_up_to = np.cumsum(np.bincount(sizes, sizes))
    return partner, mean - np.maximum(np.log(rows_up_to[sizes] / sizes[partner]), least)


def reduce_count(clusters: Clusters, match: float, most: int, advance: Advance) -> None:
    """Merge beyond the threshold, where that goes against the least evidence.

    A mean's shortfall from a typical match is weighted by the sizes, as in Ward's rule. Otherwise
    two large classes would merge so that one stray row could stay a cluster. Constraints may stop
    this early.
    """

    def worth(means: Doubles, own: Indices, other: Indices) -> Doubles:
        weights = 1 / (1 / clusters.sizes[own] + 1 / clusters.sizes[other])
        alone = clusters.sizes == 1
        if alone.sum() < STRAY_SHARE * len(clusters.labels):  # However far out they lie.
            weights = np.where(alone[own] | alone[other], 1e-9, weights)
        # A shared channel can lift a mean above any match, yet no merge is free.
        shortfall = np.maximum(match - means, 0.01 / (1 + np.maximum(means - match, 0)))
        return np.asarray(-shortfall * weights)

    while len(clusters) > most:
        if not _merge_best(clusters, worth, -np.inf, most, advance):
            return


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
    movers = movers[clusters.compatible(movers, partner[movers])]
    clusters.merge(movers, partner[movers])
    advance(len(movers))
    return True


def _best_first(clusters: Indices, value: Doubles) -> Indices:
    return clusters[np.argsort(-value[clusters], kind="stable")]
