"""Linking two tables one to one, where a pair competes with its rivals for either of its rows."""

import numpy as np
import scipy
from scipy import sparse

from cdm._clustering.similarities import Similarities
from cdm._util.types import Doubles, Indices

_MOST_ROUNDS, _PASSES_A_ROUND = 30, 4


def linked(
    similarities: Similarities, share: float | None, threshold: float | None
) -> tuple[Indices, Doubles, float]:
    """Labels, their probabilities, and the share of the pairs across the tables that match.

    A link is weighed against leaving both of its rows among those that have no partner. The more
    of the rows have one, the less evidence a link therefore needs.
    """
    n_rows, side = len(similarities), similarities.constraints.groups
    rows, ranks = np.nonzero(similarities.nearest_scores > min(threshold or 0, 0))
    others = similarities.nearest[rows, ranks]
    keys = np.unique(np.where(side[rows] == 0, rows * n_rows + others, others * n_rows + rows))
    left, right = np.divmod(keys, n_rows)
    scores, sizes = similarities.at(left, right), np.bincount(side)

    def needed(n_links: float) -> float:
        alone = np.maximum(sizes - n_links, 0) + 1
        against = max(float(np.log(alone.prod() / (n_links + 1))), 0)
        return against if threshold is None else threshold

    fewest = _evident_links(similarities, sizes)
    n_links = max(sizes.min() / 2, fewest) if share is None else share * sizes.prod()
    messages = np.ones(len(scores))
    for _ in range(_MOST_ROUNDS):
        # Belief propagation for a matching (Williams and Lau 2014).
        odds = np.exp(np.minimum(scores - needed(n_links), 25))
        for _ in range(_PASSES_A_ROUND):
            offers = odds / _with_rivals(left, odds * messages)
            messages = 1 / _with_rivals(right, offers)
        chances = odds * messages / (1 + np.bincount(left, odds * messages)[left])
        n_links = max(chances.sum(), fewest) if share is None else n_links

    # Every row also has a column to itself, which stands for no partner.
    gains, own = scores - needed(n_links), np.arange(n_rows)
    worthwhile = gains > 0
    starts, ends = np.r_[left[worthwhile], own], np.r_[right[worthwhile], n_rows + own]
    places = starts.astype(np.int32), ends.astype(np.int32)  # SciPy 1.13 matches on no other type.
    graph = sparse.csr_array((np.r_[gains[worthwhile] + 1, np.ones(n_rows)], places))
    partners = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph, maximize=True)[1]
    chosen, labels = partners[left] == right, own.copy()
    labels[right[chosen]] = left[chosen]
    sure = (1 - np.bincount(np.r_[left, right], np.tile(chances, 2), n_rows)).clip(0, 1)
    sure[left[chosen]] = sure[right[chosen]] = chances[chosen]
    return np.unique(labels, return_inverse=True)[1], sure, float(n_links / sizes.prod())


def _evident_links(similarities: Similarities, sizes: Indices) -> float:
    """A lower bound that needs no calibration: more rows choose each other than would by chance."""
    first, scores = similarities.nearest[:, 0], similarities.nearest_scores[:, 0]
    mutual = np.count_nonzero((first[first] == similarities.rows) & (scores > 0)) / 2
    by_chance = sizes.prod() / sizes.sum()
    return float(max(mutual - by_chance - np.sqrt(by_chance), 0) / (1 - by_chance / sizes.min()))


def _with_rivals(rows: Indices, odds: Doubles) -> Doubles:
    """For each link: one for no partner, plus the odds of its row's other links."""
    return np.asarray(1 + np.maximum(np.bincount(rows, odds)[rows] - odds, 0))


def packed(similarities: Similarities, labels: Indices, count: int) -> Indices:
    """Keep this many clusters, and deal the other rows into them so that no group meets itself.

    Merging can get stuck above a count that the constraints allow.
    """
    constraints, sizes = similarities.constraints, np.bincount(labels)
    has_known = np.bincount(labels, constraints.known >= 0) > 0
    kept, result = np.lexsort((-sizes, ~has_known))[:count], labels.copy()
    homeless = ~np.isin(labels, kept)
    for group in np.unique(constraints.groups[homeless]):
        members = constraints.groups == group
        rows = np.flatnonzero(members & homeless)
        hosts = kept if group < 0 else np.setdiff1d(kept, labels[members & ~homeless])
        means = similarities.mean_with(rows.repeat(len(hosts)), np.tile(hosts, len(rows)), labels)
        table = means.reshape(len(rows), len(hosts))
        best = (
            table.argmax(axis=1) if group < 0 else scipy.optimize.linear_sum_assignment(-table)[1]
        )
        result[rows] = hosts[best]
    return np.unique(result, return_inverse=True)[1]
