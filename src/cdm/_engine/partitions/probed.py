"""Scores whose searches visit only some lists. All else about them is exact."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm._core.forms.form import Form
from cdm._core.sinks.threshold import Threshold
from cdm._core.walk.batch import Batch
from cdm._core.walk.walker import Rule
from cdm._engine.bilinear import BilinearScores, lone_scores
from cdm._engine.partitions.lists import Lists, walked
from cdm._engine.partitions.partitions import Partitions
from cdm._engine.scores import Best, Diagonal, Pairs, Scores
from cdm._engine.threads import threads_for
from cdm._util.progress import Advance
from cdm._util.types import Floats, Indices

# A walk costs about this share of the multiply-adds of a scan.
_COST_OF_A_WALK = 0.05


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

    def rule(self, k: int) -> Rule | None:
        """For the best k. None if a scan of all is better."""
        rule = self.partitions.rules.for_the_best(k, self.recall, self.share)
        return rule if rule and rule.k < self.lists.n_columns else None


class _Probed(Scores):
    def __init__(self, exact: BilinearScores, goal: Goal) -> None:
        super().__init__(exact.shape, exact.dtype, exact.cost)
        self._exact, self._goal = exact, goal
        (n, m), cost = self.shape, self.cost
        self._threads = min(threads_for(_COST_OF_A_WALK * n * m * cost), n)

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        return self._exact.forms(diagonal)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        return self._exact.at(pairs, advance)

    def screened(self, k: int) -> Form | None:
        return self._exact.screened(k)

    def _walk(
        self, rule: Rule, diagonal: Diagonal | None, sink: Threshold | None, advance: Advance
    ) -> Batch:
        term, form = self._exact.terms[0], self._exact.forms_of_terms[0]
        codes, lists = (
            (term.entries["codes"], term.entries["step"]),
            self._goal.lists.compiled(term),
        )
        own = diagonal.own if diagonal else None
        batch = Batch(form, *codes, lists, rule, self.dtype, self._threads, own, sink)
        return walked(batch, lambda count: advance(count * self.shape[1]))

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        if not (rule := self._goal.rule(k)):
            return self._exact.best(k, diagonal, advance)
        batch = self._walk(rule, diagonal, None, advance)
        return np.ascontiguousarray(batch.scores[:, :k]), np.ascontiguousarray(batch.columns[:, :k])

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs | None:
        goal, room = self._goal, 2 * most + 1000
        if not (rule := goal.partitions.rules.for_a_threshold(goal.recall, goal.share)):
            return None
        sink = Threshold(self.shape, self.dtype, self._threads, 1, threshold, room)
        self._walk(rule, diagonal, sink, advance)
        rows, columns, scores = sink.result()
        if not (diagonal and diagonal.later_only) or len(rows) > room:
            return rows, columns, scores
        kept = columns > diagonal.own[rows]
        return rows[kept], columns[kept], scores[kept]
