"""The entries that one scan looks at, read where they lie."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.partitions.lists import Lists
from cdm._engine.partitions.partitions import Partitions
from cdm._engine.partitions.probed import Goal
from cdm._engine.scores import Scores, Selection
from cdm._index.candidates import Proposed
from cdm._index.gaps import Gaps
from cdm._index.grouped import Grouped
from cdm._index.row_sets import RowSets, spans
from cdm._util.types import Doubles, FloatType, Indices

# Among a smaller share of the entries, a scan of them all is as quick as partitions are.
_LEAST_SHARE_TO_PROBE = 0.1


@dataclass(frozen=True, eq=False)
class Layout:
    """Which stored items make each entry, in order."""

    n_items: int
    selection: Selection | None = None
    """None stands for all of them."""
    starts: Indices | None = None
    """None stands for one item an entry."""
    log_shares: Doubles | None = None
    """Of all the stored items."""
    summaries: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, n_stored: int, owners: Items | None, removed: Gaps, stale: Gaps) -> Self:
        if owners is None:
            rows = removed.filled(n_stored) if len(removed) else None
            return cls(n_stored - len(removed), None if rows is None else Selection(rows))
        rows = stale.filled(n_stored)
        rows = rows[~removed.hold(owners["owner"][rows])]
        positions = removed.positions_of(owners["owner"][rows])
        rows = rows[np.argsort(positions, kind="stable")]
        in_order = len(rows) == n_stored and bool((np.diff(rows) > 0).all())
        starts = np.append([0], np.bincount(positions).cumsum())
        return cls(
            len(rows),
            None if in_order else Selection(rows),
            starts if len(starts) <= len(rows) else None,
            owners.columns.get("log_share"),
        )

    @property
    def rows(self) -> Indices:
        return self.selection.rows if self.selection else np.arange(self.n_items)

    def take(self, positions: Indices) -> "Layout":
        places, starts = (positions, None) if self.starts is None else spans(self.starts, positions)
        rows = self.selection.rows[places] if self.selection else places
        return Layout(len(rows), Selection(rows), starts, self.log_shares)


@dataclass(frozen=True, eq=False)
class View:
    scorer: Scorer
    dtype: FloatType
    stored: Items
    layout: Layout
    partitions: Partitions | None
    recall: float | None
    share: float
    """Of all the items."""

    def __len__(self) -> int:
        return self.layout.n_items if self.layout.starts is None else len(self.layout.starts) - 1

    @cached_property
    def entries(self) -> Items | RowSets:
        layout = self.layout
        if layout.starts is not None:
            return RowSets(self.stored, layout.rows, layout.starts, layout.log_shares)
        return self.stored.take(layout.rows) if layout.selection else self.stored

    def scores(self, queries: Items | RowSets) -> Scores:
        if isinstance(queries, Items) and self.layout.starts is None:
            return self._of_items(queries)
        of_items = (
            (lambda rows: self._of_items(queries.take(rows)))
            if isinstance(queries, Items)
            else None
        )
        sets = RowSets.of(queries), RowSets.of(self.entries)
        return Grouped(self.scorer, *sets, self.dtype, of_items)

    def _of_items(self, queries: Items) -> Scores:
        layout, summaries = self.layout, self.layout.summaries
        if "copy" in summaries:
            return self._proposed(queries, summaries["copy"])
        if not (layout.selection or self.partitions):
            return self._proposed(queries, self.stored)
        whole = self.scorer.scores(queries, self.stored, self.dtype)
        if not (scores := whole.among(layout.selection) if layout.selection else whole):
            summaries["copy"] = self.stored.take(layout.rows)
            return self._of_items(queries)
        return goal.applied(scores) if (goal := self.goal()) else scores

    def goal(self) -> Goal | None:
        """None unless the partitions are worth using for the recall."""
        if not (self.recall and self.partitions and self.share >= _LEAST_SHARE_TO_PROBE):
            return None
        return Goal(self.partitions, self.lists(), self.share, self.recall)

    def lists(self) -> Lists:
        assert self.partitions
        if "lists" not in self.layout.summaries:
            self.layout.summaries["lists"] = self.partitions.lists(self.layout.rows)
        lists: Lists = self.layout.summaries["lists"]
        return lists

    def _proposed(self, queries: Items, entries: Items) -> Scores:
        scores = self.scorer.scores(queries, entries, self.dtype)
        if not (self.recall and self.recall < 1):
            return scores
        if not (neighbours := self.scorer.neighbours(queries, entries)):
            return scores

        def of_rows(rows: Indices) -> Scores:
            return self.scorer.scores(queries.take(rows), entries, self.dtype)

        return Proposed(scores, of_rows, neighbours, self.recall)
