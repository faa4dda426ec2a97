"""Moving each row to the cluster that it fits best, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from cdm._clustering.merging import mean_between
from cdm._core.rows.chain import posteriors
from cdm._graph.knowledge import Knowledge
from cdm._graph.neighbourhood import Neighbourhood
from cdm._graph.tree import held_marks
from cdm._util.types import Doubles, Indices

# Nearer to 1, staying would swallow brief turns. The rounds only bound the time.
_MOST_STAY, _MOST_ROUNDS = 0.9, 6
# A row considers the clusters that hold this share of its ties, and meets so many rows of each.
_LEAST_VOTE, _MEMBERS_MET = 0.05, 12
# In nats: the most worth of lying nearer to a cluster by the usual distance within one, and of an
# e-fold share of the row's ties. The first suits round classes, and the second curved ones.
_NEARNESS, _VOTES = 10, 0.5


def stay_probability(labels: Indices, ordered: bool) -> float:
    """How often neighbours in time share a cluster, beyond what chance gives."""
    if not ordered:
        return 0.0
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    beyond = (np.mean(labels[1:] == labels[:-1]) - chance) / (1.001 - chance)
    return float(np.clip(beyond + 0.05, 0, _MOST_STAY))


@dataclass(frozen=True)
class Placing:
    around: Neighbourhood
    knowledge: Knowledge

    def moved(self, labels: Indices, fewest: int) -> Indices:
        """For rows in time order. Without it, the tree places them as well as this would."""
        for _ in range(_MOST_ROUNDS):
            wanted = self._allowed(labels, self.assess(labels, ordered=True)[0])
            moved = np.unique(wanted, return_inverse=True)[1]
            if np.array_equal(moved, labels) or moved.max() + 1 < fewest:
                break
            labels = moved
        return labels

    def assess(self, labels: Indices, ordered: bool) -> tuple[Indices, Doubles]:
        """Each row's likeliest cluster, and the probability of the one that it is in."""
        sizes, everyone = np.bincount(labels), np.arange(len(labels))
        rows, clusters, votes = self._options(labels, ordered)
        # Where no row has a choice, none needs its distances.
        open_ = np.bincount(rows)[rows] > 1
        inside, distances = labels[rows] == clusters, np.zeros(len(rows))
        pairs = np.column_stack([rows, clusters])[open_]
        drawn = max(_MEMBERS_MET, 100_000 // len(rows))
        distances[open_] = mean_between(self.around.distance, everyone, labels, pairs, drawn)
        evidence = _VOTES * np.log(votes + _LEAST_VOTE)
        if (own := inside & open_).any():
            usual = np.median(distances[own]) + 1e-12
            # Half of a cluster's own spread lies between it and any row, and does not count.
            spreads = np.bincount(clusters[own], distances[own] - usual, len(sizes)) / (
                np.bincount(clusters[own], minlength=len(sizes)) + 1
            )
            # In few dimensions the distances vary widely, and a nearer cluster says less.
            dimension = usual**2 / (2 * np.var(distances[own]) + 1e-24)
            evidence -= min(dimension / 2, _NEARNESS) * (distances - spreads[clusters] / 2) / usual
        starts, priors = rows.searchsorted(np.arange(len(labels) + 1)), np.sqrt(sizes)
        stay = stay_probability(labels, ordered)
        chances = posteriors(starts, clusters, evidence, priors / priors.sum(), stay)
        best = np.lexsort((~inside, -chances, rows))[starts[:-1]]
        return clusters[best], chances[inside]

    @cached_property
    def _shares(self) -> Any:
        """Of each row's ties."""
        ties = self.around.graph.matrix(self.around.ties)
        return scipy.sparse.diags_array(1 / (ties.sum(axis=1) + 1e-300)) @ ties

    def _options(self, labels: Indices, ordered: bool) -> tuple[Indices, Indices, Doubles]:
        """Rows, ascending, with their own clusters and those they might join; and the votes."""
        n_rows, sizes, known = len(labels), np.bincount(labels), self.knowledge
        members = scipy.sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), labels)))
        votes = self._shares @ members
        options = (votes >= _LEAST_VOTE) + members
        for step in (-2, -1, 1, 2) if ordered else ():
            options = options + members[(np.arange(n_rows) + step).clip(0, n_rows - 1)]
        options.sort_indices()
        rows, clusters = (own.astype(np.int64) for own in options.nonzero())
        pinned = (known.labels >= 0) | (np.bincount(known.units)[known.units] > 1)
        free = ~pinned[rows] & (sizes[clusters] > 1) & (sizes[labels[rows]] > 1)
        if (held := held_marks(known, labels)).nnz:
            marks = held_marks(known, np.arange(n_rows))
            free &= np.diff(marks[rows].multiply(held[clusters]).indptr) == 0
        rows, clusters = (own[free | (clusters == labels[rows])] for own in (rows, clusters))
        return rows, clusters, votes[rows, clusters]

    def _allowed(self, labels: Indices, wanted: Indices) -> Indices:
        """Of the rows that want one cluster and may not meet, the first gets it."""
        movers = np.flatnonzero(wanted != labels)
        marks = held_marks(self.knowledge, np.arange(len(labels)))[movers].tocoo()
        keys = wanted[movers[marks.row]] * marks.shape[1] + marks.col
        refused = movers[np.delete(marks.row, np.unique(keys, return_index=True)[1])]
        return np.where(np.isin(np.arange(len(labels)), refused), labels, wanted)
