"""Scores whose searches visit only some lists. All else about them is exact."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cdm._core.forms.form import Form
from cdm._core.sinks.threshold import Threshold
from cdm._core.sinks.topk import TopK
from cdm._engine.bilinear import BilinearScores, lone_scores
from cdm._engine.partitions.lists import Lists
from cdm._engine.partitions.partitions import Partitions
from cdm._engine.partitions.probe import Probe
from cdm._engine.scores import Best, Diagonal, Pairs, Scores, best_of
from cdm._engine.threads import threads_for
from cdm._util.progress import Advance
from cdm._util.types import Floats, Indices

# A threshold is first searched as for the best so many, whichever of these visits the most lists.
_KS_FOR_A_THRESHOLD = (4, 32)


@dataclass(frozen=True)
class Goal:
    partitions: Partitions
    lists: Lists
    """Of the entries that are searched."""
    share: float
    """Their share of all the entries."""
    recall: float

    def applied(self, scores: Scores) -> Scores:
        inner = lone_scores(scores)
        if not inner or not all(inner.shape) or not inner.terms[0].can_be_screened():
            return scores
        return scores.around(_Probed(inner, self))


class _Probed(Scores):
    def __init__(self, exact: BilinearScores, goal: Goal) -> None:
        self.shape, self.dtype, self._exact, self._goal = exact.shape, exact.dtype, exact, goal
        self._sorted = exact.among(goal.lists.selection)
        self.cost = self._sorted.cost

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        return self._exact.forms(diagonal)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        return self._exact.at(pairs, advance)

    def screened(self, k: int) -> Form | None:
        return self._exact.screened(k)

    def _threads(self, visited: float) -> int:
        # An entry that is picked out costs as much to load as to score against many queries.
        return threads_for((self.shape[0] + 8) * visited * self.shape[1] * self.cost)

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        goal, lists = self._goal, self._goal.lists
        # Among a share of the entries, neighbours lie as far out as for a larger k.
        rule = goal.partitions.rules.find(k / goal.share, goal.recall)
        if not rule or (wanted := max(int(rule.k * goal.share), k)) >= self.shape[1]:
            return self._exact.best(k, diagonal, advance)
        skips = diagonal and Diagonal(lists.places[diagonal.own])
        threads = self._threads(rule.visited)
        sink = TopK(self.shape, self.dtype, threads, threads, wanted)
        probe = Probe(
            self._sorted, goal.partitions.centres, lists, sink, wanted, skips.own if skips else None
        )
        probe.visit(rule.lowest(probe.heights(probe.sieve.floors)))
        probe.finish()
        scores, columns = self._sorted.confirmed(sink.result(), probe.sieve.floors, skips)
        advance(self.shape[0] * self.shape[1])
        return best_of(scores, lists.columns[columns], k)

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs | None:
        goal, lists, known = self._goal, self._goal.lists, self._goal.partitions.rules
        rules = [rule for k in _KS_FOR_A_THRESHOLD if (rule := known.find(k, goal.recall))]
        if len(rules) < len(_KS_FOR_A_THRESHOLD):
            return None
        threads, own = (
            self._threads(rules[-1].visited),
            lists.places[diagonal.own] if diagonal else None,
        )
        sink = Threshold(self.shape, self.dtype, threads, threads, threshold, 2 * most + 1000)
        probe = Probe(self._sorted, goal.partitions.centres, lists, sink, 0, own)
        # A high threshold says nothing of how well the first lists serve a query.
        heights = probe.heights(np.full(self.shape[0], threshold))
        usual = known.usual_heights[known.ks.searchsorted(_KS_FOR_A_THRESHOLD)]
        lowest = [
            rule.lowest(heights.clip(max=cap)) for rule, cap in zip(rules, usual, strict=True)
        ]
        probe.visit(np.min(lowest, axis=0))
        probe.finish()
        rows, columns, scores = sink.result()
        # A query with many matches has some in lists far down.
        for fewer, more in pairwise([*known.ks[known.ks >= _KS_FOR_A_THRESHOLD[-1]], np.inf]):
            crowded = np.bincount(rows, minlength=self.shape[0]) > fewer * goal.recall
            if not crowded.any() or len(rows) > 2 * most + 1000:
                break
            rule = known.find(more, goal.recall)
            probe.visit(np.where(crowded, rule.lowest(heights) if rule else -np.inf, np.inf))
            probe.finish()
            rows, columns, scores = sink.result()
        advance(self.shape[0] * self.shape[1])
        kept = np.ones(len(rows), bool)
        if diagonal and diagonal.later_only and len(rows) <= 2 * most + 1000:
            kept = lists.columns[columns] > diagonal.own[rows]
        return rows[kept], lists.columns[columns[kept]], scores[kept]
