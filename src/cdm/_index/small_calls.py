"""Calls of a few rows to an index, at the core's desks. None means: take the general way."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cdm._base.scorer import marked
from cdm._base.small_calls import desk_for, has_desks
from cdm._core import isa
from cdm._core.desk.desk import Desk
from cdm._core.desk.intake import FEW
from cdm._core.desk.picking import best_of_rows, softmax_of_rows
from cdm._core.walk.finalists import MOST_K
from cdm._core.walk.walker import Rule
from cdm._engine.discount import MOST_SPARE
from cdm._engine.scores import Best
from cdm._index.grouped import by_column
from cdm._index.index import Index
from cdm._index.row_sets import RowSets
from cdm._util.types import Array, Doubles, Floats, Indices

_T = TypeVar("_T")
# A desk works on one thread. With more multiply-adds than this, a second would repay the set-up of
# a general call. A search multiplies 8-bit codes, which are four times as quick.
_MOST_WORK, _MOST_SEARCH_WORK = 3e6, 12e6
_MOST_RULES = 64


class SmallCalls:
    """For one index, which it does not hold, so that an old one is freed at once."""

    def __init__(self, index: Index) -> None:
        layout, items = index.layout, index.table.items
        embedding = index.scorer.embedding_for_rows()
        self._count = len(index)
        self._work = layout.n_items * (embedding.depth + 16 if embedding else 0)
        entries = None if layout.starts is None else index.entries
        self._sets = entries if isinstance(entries, RowSets) else None
        marks = marked(items)
        self._marks = marks if marks is None else marks[layout.rows]
        self._spare = 0 if self._marks is None else min(int(self._marks.sum()), MOST_SPARE)
        self._idle: tuple[list[Desk], list[Desk]] = [], []
        self._rules: dict[tuple[int, float], Rule | None] = {}

    @classmethod
    def of(cls, index: Index) -> "SmallCalls | None":
        key = isa.current()
        try:
            calls: SmallCalls | None = index.summaries[key]
        except KeyError:
            is_served = len(index) and has_desks(index.scorer)
            calls = index.summaries[key] = cls(index) if is_served else None
        return calls

    def matrix(self, index: Index, rows: Array) -> Floats | None:
        if len(rows) * self._work > _MOST_WORK:
            return None
        scores = self._at_a_desk(index, False, Desk.matrix, rows)
        return scores if scores is None or self._sets is None else by_column(scores, self._sets)

    def likeliest(self, index: Index, rows: Array) -> tuple[Doubles, Indices, Doubles] | None:
        scores = self.matrix(index, rows)
        # Scores beyond float32 are told apart only before they are rounded.
        return None if scores is None or np.isinf(scores).any() else softmax_of_rows(scores)

    def best(self, index: Index, rows: Array, k: int, recall: float | None) -> Best | None:
        count = min(k + self._spare, self._count)
        if not 0 < k <= count <= MOST_K:
            return None
        rule = self._rule(index, count, recall) if recall else None
        if self._sets is not None:
            scores = None if rule else self.matrix(index, rows)
            return None if scores is None else best_of_rows(scores, k)
        if rule is None and len(rows) * self._work > _MOST_SEARCH_WORK:
            return None
        found = self._at_a_desk(index, rule is not None, Desk.best, rows, count, rule)
        if found is None or self._marks is None:
            return found
        # No score rises, so no entry that was not met can pass k unmarked ones that were.
        if count < self._count and (self._marks[found[1]].sum(axis=1) > count - k).any():
            return None
        return found[0][:, :k].copy(), found[1][:, :k].copy()

    def _rule(self, index: Index, k: int, recall: float) -> Rule | None:
        try:
            return self._rules[k, recall]
        except KeyError:
            if len(self._rules) > _MOST_RULES:
                self._rules.clear()
            goal = index.view(None, recall).goal()
            rule = self._rules[k, recall] = goal.rule(k) if goal else None
            return rule

    def _at_a_desk(
        self, index: Index, walks: bool, ask: Callable[..., _T | None], *arguments: object
    ) -> _T | None:
        """Each of the threads that call at once has a desk of its own."""
        idle = self._idle[walks]
        try:
            desk = idle.pop()
        except IndexError:
            if not (made := _new_desk(index, walks)):
                return None
            desk = made
        answer = ask(desk, *arguments)
        idle.append(desk)
        return answer


def _new_desk(index: Index, walks: bool) -> Desk | None:
    scorer, items, layout = index.scorer, index.table.items, index.layout
    queries = scorer.as_single_rows(items.take(np.zeros(FEW, np.int64)))
    whole = scorer.scores(queries.extended(unusual=np.zeros(FEW)), items, index.dtype)
    scores = whole.among(layout.selection) if layout.selection else whole
    lists = index.view().lists() if walks else None
    return desk_for(scorer, scores, items.size_groups()[0], lists) if scores else None
