"""Groups from the pairs that a scorer proposes. No other pair is ever scored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from cdm._base.scorer import Neighbours, Scorer
from cdm._core.forms.levels import VETO
from cdm._engine.items import Items
from cdm._graph.copies import Copies
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import average_linkage
from cdm._graph.neighbours import neighbour_graph, pairs_beyond, pairs_within
from cdm._graph.prior import share_of_matches
from cdm._graph.rivals import best_cut, in_context
from cdm._util.progress import Advance
from cdm._util.types import FLOAT64, Array, Doubles, Floats, Indices


@dataclass(frozen=True)
class Weighed:
    """Pairs with their similarities, their log odds in this collection, and the groups."""

    graph: Graph
    scores: Floats
    prior: float
    log_odds: Doubles
    cut: float
    labels: Indices

    def probabilities(self, knowledge: Knowledge) -> Doubles:
        """A row's best pair in its group, against its best outside and against its being alone."""
        inside = np.equal(*self.labels[self.graph.pairs].T)
        own, other = (
            self.graph.where(side).ranked(self.log_odds[side].clip(-30, 30), [0], -30.0)[0]
            for side in (inside, ~inside)
        )
        shared = np.bincount(self.labels)[self.labels] > 1
        sure = np.where(shared, expit(own - np.logaddexp(other, 0)), expit(-other))
        known = (knowledge.labels >= 0) | (np.bincount(knowledge.units)[knowledge.units] > 1)
        return np.where(known, 1.0, sure)


@dataclass(frozen=True)
class Listing:
    """The rows of one collection, but for exact copies."""

    copies: Copies
    knowledge: Knowledge
    neighbours: Neighbours
    score: Callable[[Indices], Floats]
    advance: Advance

    @classmethod
    def of(
        cls, scorer: Scorer, items: Items, knowledge: Knowledge, advance: Advance
    ) -> Self | None:
        """None if the scorer proposes no pairs."""
        if not (of_all := scorer.neighbours(items, items)):
            return None
        copies = Copies.of(of_all.contents, knowledge)
        kept = items.take(copies.kept)
        neighbours, scores = scorer.neighbours(kept, kept), scorer.scores(kept, kept, FLOAT64)
        assert neighbours
        known = copies.knowledge
        return cls(copies, known, neighbours, lambda pairs: scores.at(pairs, advance), advance)

    def _nearest(self, rows: Indices, k: int, groups: Indices) -> Array:
        return self.neighbours.nearest(rows, k, (groups, groups), self.advance)

    def weighed(self, prior: float | None) -> Weighed:
        """Link, look beyond the large clusters, and then check each cluster from within."""
        graph = neighbour_graph(self._nearest, self.knowledge.sources)
        found = self._linked(graph, self.score(graph.pairs), prior)
        found = self._with(found, pairs_beyond(self._nearest, graph, found.labels), prior)
        found = self._with(found, pairs_within(found.graph, found.labels), found.prior)
        while len(keyed := self._pairs_of_keys(found)):
            found = self._with(found, keyed, found.prior)
        return found

    def _with(self, found: Weighed, more: Graph, prior: float | None) -> Weighed:
        if not len(more):
            return found
        graph, order = found.graph.joined(more)
        return self._linked(graph, np.r_[found.scores, self.score(more.pairs)][order], prior)

    def _linked(self, graph: Graph, scores: Floats, prior: float | None) -> Weighed:
        expected = self.neighbours.matches_a_row * graph.n_rows
        prior = prior or share_of_matches(scores, graph.n_possible, expected)
        log_odds, known = in_context(graph, scores + logit(prior)), self.knowledge
        log_odds[scores <= -VETO] = -np.inf
        cut = best_cut(graph, log_odds)
        labels = average_linkage(graph, log_odds - cut, known.units, known.marks)
        return Weighed(graph, scores, prior, log_odds, cut, labels)

    def _pairs_of_keys(self, found: Weighed) -> Graph:
        """Within each cluster, a new pair for every two spellings of the keys."""
        keys = np.unique(self.neighbours.keys, return_inverse=True)[1]
        rows = np.unique(found.labels * len(keys) + keys, return_index=True)[1]
        first, second = [rows[:0]], [rows[:0]]
        for step in range(1, len(rows)):
            if not (together := found.labels[rows[step:]] == found.labels[rows[:-step]]).any():
                break
            first.append(rows[step:][together])
            second.append(rows[:-step][together])
        pairs = Graph.of(found.graph.sources, np.concatenate(first), np.concatenate(second))
        return pairs.where(~found.graph.holds(pairs))
