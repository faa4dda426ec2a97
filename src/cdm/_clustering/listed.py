"""Groups from the pairs that a scorer proposes. No other pair is ever scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit, logit

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._graph.copies import Copies
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.linkage import average_linkage
from cdm._graph.neighbours import Proposer, pairs_beyond, pairs_within
from cdm._graph.prior import share_of_matches
from cdm._graph.rivals import best_cut, in_context, without_the_hopeless
from cdm._util.progress import Advance, stage
from cdm._util.types import FLOAT64, Array, Doubles, Floats, Indices, Mask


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
    proposer: Proposer
    keys: Array
    """As `Neighbours` has them, and so the next."""
    matches_a_row: float
    score: Callable[[Indices], Floats]
    rules_out: Callable[[Floats], Mask]
    advance: Advance

    @classmethod
    def of(
        cls, scorer: Scorer, items: Items, knowledge: Knowledge, advance: Advance
    ) -> Self | None:
        """None if the scorer proposes no pairs."""
        if not (of_all := scorer.neighbours(items, items)):
            return None
        copies, scores = Copies.of(of_all.contents, knowledge), scorer.scores(items, items, FLOAT64)

        def score(pairs: Indices) -> Floats:
            stage(advance, "comparing", len(pairs), "pair")
            return scores.at(copies.kept[pairs], advance)

        proposed = of_all.among(copies.kept), of_all.keys[copies.kept], of_all.matches_a_row
        return cls(copies, copies.knowledge, *proposed, score, scorer.rules_out, advance)

    def weighed(self, prior: float | None) -> Weighed:
        """Link, look beyond the large clusters, and then check each cluster from within."""
        graph = self.proposer.likely(self.knowledge.sources, self.advance)
        graph, scores = without_the_hopeless(graph, self.score(graph.pairs), self.knowledge)
        found = self._linked(graph, scores, prior)
        nearest = partial(self.proposer.within, advance=self.advance)
        found = self._with(found, pairs_beyond(nearest, found.graph, found.labels), prior)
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
        stage(self.advance, "linking")
        expected = self.matches_a_row * graph.n_rows
        prior = prior or share_of_matches(scores, graph.n_possible, expected)
        log_odds, known = in_context(graph, scores + logit(prior)), self.knowledge
        log_odds[self.rules_out(scores)] = -np.inf
        cut = best_cut(graph, log_odds)
        labels = average_linkage(graph, log_odds - cut, known.units, known.marks)
        return Weighed(graph, scores, prior, log_odds, cut, labels)

    def _pairs_of_keys(self, found: Weighed) -> Graph:
        """Within each cluster, a new pair for every two spellings of the keys."""
        if not self.keys.any():
            return found.graph.where(np.zeros(len(found.graph), bool))
        keys = np.unique(self.keys, return_inverse=True)[1]
        rows = np.unique(found.labels * len(keys) + keys, return_index=True)[1]
        first, second = [rows[:0]], [rows[:0]]
        for step in range(1, len(rows)):
            if not (together := found.labels[rows[step:]] == found.labels[rows[:-step]]).any():
                break
            first.append(rows[step:][together])
            second.append(rows[:-step][together])
        pairs = Graph.of(found.graph.sources, np.concatenate(first), np.concatenate(second))
        return pairs.where(~found.graph.holds(pairs))
