"""From the likely pairs across two tables to the links that a relation allows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from cdm._graph import scope
from cdm._graph.copies import Copies
from cdm._graph.graph import Graph
from cdm._graph.knowledge import Knowledge
from cdm._graph.prior import share_of_matches
from cdm._graph.rivals import best_cut, in_context, without_the_hopeless
from cdm._index.candidates import contents_of, nearest_entries
from cdm._index.index import Index
from cdm._util.progress import Advance, stage
from cdm._util.types import Doubles, Floats, Indices, Mask

# Whether a left row, and a right row, may have several partners.
RELATIONS = {"1:1": (False, False), "m:1": (False, True), "1:m": (True, False), "m:m": (True, True)}
# Under "auto": the least odds of a further partner, over those of a first. With less, the one
# customer who has several orders would lose them; with more, related products would all be linked.
_LEAST_SHARING = 0.003
# The same for a row that stands for several copies, each of which may have a partner.
_SHARING_OF_COPIES = 0.05
_CERTAIN = 30.0


@dataclass(frozen=True)
class Matching:
    """Rows are numbered through both tables. The graph has one row for all of its exact copies."""

    copies: Copies
    graph: Graph
    scores: Floats
    log_odds: Doubles
    cut: float
    several: tuple[bool, bool] | None
    """One of the `RELATIONS`, or None for "auto"."""

    @classmethod
    def of(
        cls, index: Index, knowledge: Knowledge, several: tuple[bool, bool] | None, advance: Advance
    ) -> Self:
        scorer, items = index.scorer, index.table.items
        copies = Copies.of(contents_of(scorer, items), knowledge)
        known = knowledge.of_rows(copies.kept)
        sides = [np.flatnonzero(known.sources == side) for side in (0, 1)]
        graph = _likely(index, copies.kept, known.sources, advance).joined(known.listed())[0]
        stage(advance, "comparing", len(graph), "pair")
        ordered = np.sort(copies.kept[graph.pairs], axis=1)
        scores = scorer.scores(items, items, index.dtype).at(ordered, advance)
        stage(advance, "linking")
        graph, scores = without_the_hopeless(graph, scores, known)
        prior = share_of_matches(scores, graph.n_possible, min(map(len, sides)) / 2)
        answers = known.answers(graph)
        alone = np.where(np.isnan(answers), scores + logit(prior), _CERTAIN * (2 * answers - 1))
        has_copies = np.bincount(copies.stand_ins) > 1
        sharing = np.full(2, _LEAST_SHARING) if several is None else np.array(several, float)
        for _ in range(3 if several is None else 0):
            log_odds = _given_rivals(graph, alone, sharing, has_copies)
            sharing = np.maximum(
                _sharing(graph, log_odds, [own[~has_copies[own]] for own in sides]), _LEAST_SHARING
            )
        log_odds = _given_rivals(graph, alone, sharing, has_copies)
        log_odds = np.where(np.isnan(answers), log_odds.clip(max=_CERTAIN - 1), alone)
        return cls(copies, graph, scores, log_odds, best_cut(graph, log_odds), several)

    @property
    def pairs(self) -> Indices:
        """Of all rows, the left one first. A row with copies stands for them."""
        return np.sort(self.copies.kept[self.graph.pairs], axis=1)

    def links(self) -> tuple[Indices, Indices]:
        """The linked pairs of all rows, and which of the graph's pairs each comes from."""
        stand_ins = self.copies.stand_ins
        counts = np.bincount(stand_ins)
        members, starts = np.argsort(stand_ins, kind="stable"), np.cumsum(counts) - counts
        places = np.flatnonzero(self.log_odds > self.cut)
        places = places[np.argsort(-self.log_odds[places], kind="stable")]
        ends = stand_ins[self.pairs[places]]
        firsts, sizes = self._shares(ends, counts)
        if self.several == (True, True):
            totals = sizes.prod(axis=1)
        else:
            totals = sizes.max(axis=1) * (sizes.min(axis=1) > 0)
        link = np.arange(len(places)).repeat(totals)
        turn = np.arange(len(link)) - (np.cumsum(totals) - totals)[link]
        # Equal rows pair off. Whichever side has fewer is gone through again.
        turns = np.column_stack([turn, turn])
        if self.several == (True, True):
            turns[:, 0] //= sizes[link, 1]
        rows = members[starts[ends[link]] + firsts[link] + turns % sizes[link]]
        order = np.lexsort(rows.T[::-1])
        return rows[order], places[link][order]

    def _shares(self, ends: Indices, counts: Indices) -> tuple[Indices, Indices]:
        """For each pair, the best first: from which copy on, and how many, each side gives it."""
        firsts, sizes = np.zeros_like(ends), counts[ends]
        if self.several is None or all(self.several):
            return firsts, sizes
        limited, used = [side for side in (0, 1) if not self.several[side]], np.zeros_like(counts)
        contested = (np.bincount(ends.ravel(), minlength=len(counts))[ends] > 1) | (sizes > 1)
        for place in np.flatnonzero(contested.any(axis=1)):
            own = ends[place, limited]
            given = (counts[own] - used[own]).min()
            firsts[place, limited], sizes[place, limited] = used[own], given
            sizes[place] = np.minimum(sizes[place], given)
            used[own] += given
        return firsts, sizes


def _likely(index: Index, rows: Indices, sources: Indices, advance: Advance) -> Graph:
    """Among these rows, which it numbers anew."""
    scorer, items = index.scorer, index.table.items
    if len(rows) > scope.MANY_ROWS and (neighbours := scorer.neighbours(items, items)):
        return neighbours.among(rows).likely(sources, advance)
    sides, graph = (
        [np.flatnonzero(sources == side) for side in (0, 1)],
        Graph(sources, rows[:0], rows[:0]),
    )
    stage(advance, "finding candidates")
    for own, other in (sides, sides[::-1]):
        queries, entries = items.take(rows[own]), items.take(rows[other])
        found = nearest_entries(scorer, queries, entries, index.dtype, advance)
        graph = graph.joined(Graph.of(sources, own[:, None], np.append(other, [-1])[found]))[0]
    return graph


def _given_rivals(graph: Graph, log_odds: Doubles, sharing: Doubles, has_copies: Mask) -> Doubles:
    return in_context(
        graph, log_odds, np.maximum(has_copies * _SHARING_OF_COPIES, sharing[graph.sources])
    )


def _sharing(graph: Graph, log_odds: Doubles, sides: list[Indices]) -> Doubles:
    """For each side: how often a row with one partner has another, over how often a row has one."""
    first, second = (expit(own) for own in graph.ranked(log_odds, (0, 1), -np.inf))
    again = np.array([(second[own] ** 2).sum() / (first[own].sum() + 5) for own in sides])
    return np.asarray(
        np.minimum(again / np.array([first[own].sum() / (len(own) + 1) + 0.01 for own in sides]), 1)
    )
