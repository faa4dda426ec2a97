"""Encoded entries. An index never changes: adding and removing return a new one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cdm._base.scorer import Pooling, Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.table import Table, collected
from cdm._index.queries import Queries
from cdm._index.row_sets import BestRows, RowSets
from cdm._util.progress import Advance, progress
from cdm._util.types import FloatType, Indices, Rows

_BLOCK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Index:
    """One item an entry; or one item a row, with `owners`, if the scorer cannot pool rows."""

    scorer: Scorer
    dtype: FloatType
    table: Table
    owners: Table | None = None

    @classmethod
    def empty(cls, scorer: Scorer, dtype: FloatType) -> Self:
        return cls(scorer, dtype, Table(Items({"nothing": np.empty(0)})))

    @classmethod
    def of(cls, scorer: Scorer, rows: Rows, verbose: bool = False) -> Self:
        """One entry for each checked row."""
        positions = np.arange(rows.shape[0])
        with progress(verbose, "enrolling", len(positions), "row") as advance:
            empty = cls.empty(scorer, scorer.dtype(rows))
            return empty.added(rows, positions, positions, 0, advance)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def entries(self) -> Items | RowSets:
        items, owners = self.table.items, self.owners
        if owners is None:
            return items
        # A copy without the summaries, so that the two do not keep each other alive.
        return items.remember(
            "sets", lambda: RowSets.from_owners(items.extended(), owners.items["owner"])
        )

    def queries(self, X: Rows) -> Queries:
        """Check a user's rows. They are encoded as they are needed."""
        rows = self.scorer.checked(X, "X")
        return Queries(int(rows.shape[0]), lambda some: self.scorer.encode(rows[some], self.dtype))

    def scores(self, queries: Items | RowSets, entries: Items | RowSets | None = None) -> Scores:
        """Against all the entries, or against some that were taken from them."""
        entries = self.entries if entries is None else entries
        if isinstance(queries, Items) and isinstance(entries, Items):
            return self.scorer.scores(queries, entries, self.dtype)
        return BestRows(self.scorer, RowSets.of(queries), RowSets.of(entries), self.dtype)

    def added(
        self, rows: Rows, codes: Indices, positions: Indices, n_entries: int, advance: Advance
    ) -> Self:
        """Row i joins the entry at ``positions[codes[i]]``, a new one from ``n_entries`` on.

        Codes, and the positions of new entries, rise in order of first appearance. The table of
        the result may have replacements pending.
        """
        all_new = not len(positions) or positions.min() >= n_entries
        one_each = all_new and len(positions) == len(codes)
        if (pooling := self.scorer.pooling) and not one_each:
            sets = self._pooled(pooling, rows, codes, len(positions), advance)
            if not all_new:
                positions, sets = self._merged(pooling, self.table, sets, positions)
            return replace(self, table=self.table.put(positions, self.scorer.enrol(sets)))

        blocks = (self.scorer.enrol(block) for _, block in self._encoded(rows, advance))
        items, owners = collected(blocks, len(codes)), self.owners
        if owners is None and not one_each:
            owners = Table(Items({"owner": np.arange(n_entries)}))
        if owners is not None:
            owners = owners.appended(Items({"owner": positions[codes]}))
        return replace(self, table=self.table.appended(items), owners=owners)

    def kept(self, indices: Indices, n_entries: int) -> Self:
        if self.owners is None:
            return replace(self, table=Table(self.table.take(indices)))
        renumbered = np.full(n_entries, -1)
        renumbered[indices] = np.arange(len(indices))
        owners = renumbered[self.owners.items["owner"]]
        rows = np.flatnonzero(owners >= 0)
        own = Table(Items({"owner": owners[rows]})) if len(rows) > len(indices) else None
        return replace(self, table=Table(self.table.take(rows)), owners=own)

    def _encoded(self, rows: Rows, advance: Advance) -> Iterator[tuple[slice, Items]]:
        """In blocks, so that memory-mapped rows are never read in whole."""
        n_rows, width = rows.shape[0], rows.shape[1] if len(rows.shape) > 1 else 1
        step = max(_BLOCK_VALUES // max(width, 1), 1024)
        for start in range(0, max(n_rows, 1), step):
            block = slice(start, start + step)
            items = self.scorer.encode(rows[block], self.dtype)
            yield block, items
            advance(len(items))

    def _pooled(
        self, pooling: Pooling, rows: Rows, codes: Indices, n_sets: int, advance: Advance
    ) -> Items:
        table = self.empty(self.scorer, self.dtype).table
        for block, items in self._encoded(rows, advance):
            positions, sets = self._merged(pooling, table, items, codes[block])
            table = table.put(positions, sets, expected=n_sets).settled()
        return table.items

    def _merged(
        self, pooling: Pooling, table: Table, items: Items, owners: Indices
    ) -> tuple[Indices, Items]:
        """The sets that these items touch, each with what the table already holds of it."""
        positions, local = np.unique(owners, return_inverse=True)
        if len(known := positions[positions < len(table)]):
            items = Items.stacked([table.take(known), items])
            local = np.concatenate([np.arange(len(known)), local])
        return positions, pooling.pool(items, local, len(positions), self.dtype)
