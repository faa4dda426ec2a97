"""What a fitted `Clustering` keeps, so that it can be asked about its pairs and take more rows."""

from dataclasses import dataclass, replace

import numpy as np

from cdm._clustering.grouping import WeighedPairs
from cdm._engine.items import Items
from cdm._engine.store import Store
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import CLIP, average_linkage
from cdm._index.candidates import nearest_entries
from cdm._index.index import Index
from cdm._util.progress import Advance
from cdm._util.types import Doubles, Floats, Indices

# A new row is judged by its best few pairs with a cluster. One alone would let clusters creep,
# and all of them would turn away the rows of a large and varied class.
_MEMBERS = 3
# Clusters of each size that are taken to grow as single rows do. Fewer shut the largest clusters.
_IMAGINED = 5


@dataclass(frozen=True)
class Collection:
    index: Index | None
    """None if the scores were precomputed, or there are no rows."""
    knowledge: Knowledge
    asked: Indices
    weighed: WeighedPairs | None
    """None unless the scores are log ratios."""
    threshold: float
    """The similarity from which a further row joins a cluster."""


@dataclass(frozen=True)
class Claims:
    """For new rows and the clusters near them: by how much the row's scores pass the threshold."""

    rows: Indices
    clusters: Indices
    margins: Doubles
    pairs: Indices
    """The new row and the member behind each of the `scores`."""
    scores: Floats

    def best(self, n_rows: int) -> tuple[Indices, Doubles]:
        clusters, margins = np.full(n_rows, -1), np.full(n_rows, -np.inf)
        order = np.lexsort((-self.clusters, self.margins))
        clusters[self.rows[order]], margins[self.rows[order]] = (
            self.clusters[order],
            self.margins[order],
        )
        return clusters, margins


def claims_on(collection: Collection, labels: Indices, items: Items, advance: Advance) -> Claims:
    """``labels`` number the clusters from 0, without gaps."""
    assert collection.index
    scorer, entries, dtype = (
        collection.index.scorer,
        collection.index.table.items,
        collection.index.dtype,
    )
    near = nearest_entries(scorer, items, entries, dtype, advance)
    sizes = np.bincount(labels)
    members, starts = np.argsort(labels, kind="stable"), np.cumsum(sizes) - sizes
    rows, found = np.nonzero(near >= 0)[0], near[near >= 0]
    # A cluster's first members stand in where too few of its others are near.
    turns = np.minimum(np.arange(_MEMBERS), sizes[labels[found], None] - 1)
    others = np.column_stack([found, members[starts[labels[found], None] + turns]])
    pairs = np.column_stack(np.divmod(np.unique(rows[:, None] * len(labels) + others), len(labels)))
    scores = scorer.scores(items, entries, dtype).at(pairs, advance)
    keys = pairs[:, 0] * len(sizes) + labels[pairs[:, 1]]
    order = np.lexsort((-scores, keys))
    claims, firsts, places = np.unique(keys[order], return_index=True, return_inverse=True)
    best = np.arange(len(order)) - firsts[places] < _MEMBERS
    margins = _margins(collection, scores[order])
    means = np.bincount(places[best], margins[best]) / np.bincount(places[best])
    means += _room(sizes)[claims % len(sizes)]
    means[np.bincount(places, scorer.rules_out(scores[order])) > 0] = -np.inf
    return Claims(*np.divmod(claims, len(sizes)), means, pairs, scores)


def _room(sizes: Indices) -> Doubles:
    """In nats up to 0: how much less often a cluster of each one's size has a further row.

    That is beside a single row, and low for a pair where two catalogues were merged.
    """
    at_least = np.append(np.bincount(sizes)[::-1].cumsum()[::-1], [0])
    usual = (at_least[2] + 1) / (at_least[1] + 2)
    further = (at_least[sizes + 1] + _IMAGINED * usual) / (at_least[sizes] + _IMAGINED)
    return np.asarray(np.log(further / usual).clip(max=0))


def _margins(collection: Collection, scores: Floats) -> Doubles:
    margins = scores.astype(np.float64) - max(collection.threshold, -1e6)
    # Far from the threshold, a score only breaks ties.
    return np.asarray(margins.clip(-CLIP, CLIP) + 1e-3 * np.arcsinh(margins))


def grown(
    collection: Collection, labels: Indices, items: Items, room: float, advance: Advance
) -> tuple[Collection, Indices, Doubles]:
    """With new rows: their labels, which go on from the old ones, and their log odds there.

    Old clusters never merge. At most ``room`` new ones are opened.
    """
    assert collection.index
    scorer, dtype, n_old, n_new = (
        collection.index.scorer,
        collection.index.dtype,
        len(labels),
        len(items),
    )
    claims, nobody = claims_on(collection, labels, items, advance), np.full(n_new, -1)
    among = Graph.of(
        nobody, np.arange(n_new)[:, None], nearest_entries(scorer, items, items, dtype, advance)
    )
    scores = scorer.scores(items, items, dtype).at(among.pairs, advance)
    # Each old cluster that is near counts as one more row.
    near, nodes = np.unique(claims.clusters, return_inverse=True)
    marks = np.r_[nobody, np.arange(len(near))]
    known = Knowledge(marks, np.full(len(marks), -1))
    graph, order = Graph(known.sources, among.left, among.right).joined(
        Graph(known.sources, claims.rows, n_new + nodes)
    )
    margins = np.where(scorer.rules_out(scores), -np.inf, _margins(collection, scores))
    margins = np.r_[margins, claims.margins][order]
    joined = average_linkage(graph, margins, known.units, known.marks)

    names = np.full(joined.max() + 1, -1)
    names[joined[n_new:]] = near
    groups, firsts, sizes = np.unique(joined[:n_new], return_index=True, return_counts=True)
    fresh = np.flatnonzero(names[groups] < 0)
    opened = fresh[np.argsort(-sizes[fresh], kind="stable")][: int(min(room, n_new))]
    names[groups[opened[np.argsort(firsts[opened])]]] = labels.max() + 1 + np.arange(len(opened))
    own = np.where(names[joined[:n_new]] < 0, claims.best(n_new)[0].clip(0), names[joined[:n_new]])

    inside = np.equal(*joined[graph.pairs].T)
    within, beyond = (
        graph.where(k).ranked(margins[k].clip(-30), [0], -30.0)[0][:n_new]
        for k in (inside, ~inside)
    )
    alone = np.bincount(joined)[joined[:n_new]] == 1
    log_odds = np.where(alone, -beyond, within - np.logaddexp(beyond, 0))
    pairs = np.vstack([claims.pairs[:, ::-1] + (0, n_old), among.pairs + n_old])
    return _with(collection, items, pairs, np.r_[claims.scores, scores]), own, log_odds


def _with(collection: Collection, items: Items, pairs: Indices, scores: Floats) -> Collection:
    index, known, weighed = collection.index, collection.knowledge, collection.weighed
    assert index
    nothing = np.full(len(items), -1)
    if weighed:
        likely = scores > collection.threshold - CLIP
        weighed = replace(
            weighed,
            pairs=np.vstack([weighed.pairs, pairs[likely]]),
            similarity=np.r_[weighed.similarity, scores[likely].astype(weighed.similarity.dtype)],
            log_odds=np.r_[weighed.log_odds, scores[likely] + weighed.level],
        )
    known = replace(
        known, labels=np.r_[known.labels, nothing], sources=np.r_[known.sources, nothing]
    )
    # A store's spare room is shared with every copy of this estimator, so the rows are copied.
    table = Store(Items.stacked([index.table.items, index.scorer.enrol(items)]))
    return replace(collection, index=replace(index, table=table), knowledge=known, weighed=weighed)
