"""The pairs whose answers would help most."""

import numpy as np
from scipy.special import expit

from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import mean_links
from cdm._util.types import Doubles, Indices

# Scores without labels are surer than they should be, so doubt is judged on flatter log odds.
_FLATTENING = 2.0
# An answer about large clusters settles more pairs, but teaches the measure no more.
_POWER_OF_SIZE = 0.1


def doubtful(
    pairs: Indices,
    margins: Doubles,
    labels: Indices,
    knowledge: Knowledge,
    asked: Indices,
    count: int,
) -> Indices:
    """Places among the pairs, the most useful first. ``margins`` are log odds above the cut.

    A pair is doubtful if both it and the link of its clusters are near the cut. The likeliest pair
    of two clusters would mislead: it is often a fluke, and its answer would be held against all
    pairs that look as good.
    """
    n_rows, ends = len(labels), labels[pairs]
    together = ends[:, 0] == ends[:, 1]
    is_open = np.isnan(knowledge.answers_of(pairs)) & np.isfinite(margins)
    is_open &= ~np.isin(_keys(pairs, n_rows), _keys(asked, n_rows))
    # An answer about two clusters stands for their other pairs too.
    settled = np.isin(_keys(ends, n_rows), _keys(labels[asked], n_rows)) & ~together
    clarity = (np.abs(margins) + np.abs(mean_links(pairs, margins, labels))) / 2
    sizes = np.bincount(labels)[ends].astype(np.float64)
    at_stake = np.where(together, sizes[:, 0] - 1, sizes.prod(axis=1))
    worth = expit(-clarity / _FLATTENING) * at_stake**_POWER_OF_SIZE * np.where(settled, 0.01, 1)
    order = np.flatnonzero(is_open)[np.argsort(-worth[is_open], kind="stable")]
    # Two large clusters have pairs enough to fill any sheet, so each link's best comes first.
    firsts = np.zeros(len(order), bool)
    firsts[np.unique(_keys(ends[order], n_rows), return_index=True)[1]] = True
    order = np.r_[order[firsts], order[~firsts]]
    return _varied(order, ends, knowledge.units[pairs], count)


def _keys(pairs: Indices, n_rows: int) -> Indices:
    return np.asarray(pairs.min(axis=1, initial=n_rows) * n_rows + pairs.max(axis=1, initial=0))


def _varied(order: Indices, clusters: Indices, units: Indices, count: int) -> Indices:
    """At first no cluster twice, and then no row twice, while there are other pairs."""
    chosen: dict[int, None] = {}
    for owners, reach in [(clusters, 4 * count), (units, 50 * count)]:
        seen = set(owners[list(chosen)].ravel().tolist())
        for place, both in zip(order.tolist()[:reach], owners[order[:reach]].tolist(), strict=True):
            if len(chosen) < count and seen.isdisjoint(both):
                chosen[place] = None
                seen.update(both)
    chosen |= dict.fromkeys(order[: 2 * count].tolist())
    return np.array(list(chosen)[:count], np.int64)
