"""What a gallery stores of its rows, and how that changes."""

from collections.abc import Iterator

import numpy as np

from cdm._base.measure import Measure
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.table import Table, collected
from cdm._index.row_sets import BestRows, RowSets
from cdm._util.progress import Advance
from cdm._util.types import FloatType, Indices, Rows

_BLOCK_VALUES = 2**21


class Entries:
    """One item an entry; or one item a row, with `owners`, if the measure cannot pool rows."""

    def __init__(
        self, measure: Measure, dtype: FloatType, items: Items, owners: Indices | None = None
    ) -> None:
        self.measure, self.dtype = measure, dtype
        self._table = Table(items)
        self._owners = None if owners is None else Table(Items({"owner": owners}))

    @property
    def items(self) -> Items:
        return self._table.items

    @property
    def owners(self) -> Indices | None:
        return None if self._owners is None else self._owners.items["owner"]

    def sets(self) -> Items | RowSets:
        items, owners = self.items, self.owners
        if owners is None:
            return items
        # A copy without the summaries, so that the two do not keep each other alive.
        return items.remember("sets", lambda: RowSets.from_owners(items.extended(), owners))

    def scores(self, queries: Items | RowSets) -> Scores:
        sets = self.sets()
        if isinstance(queries, Items) and isinstance(sets, Items):
            return self.measure._scores(queries, sets, self.dtype)
        return BestRows(self.measure, RowSets.of(queries), RowSets.of(sets), self.dtype)

    def add(
        self, rows: Rows, codes: Indices, positions: Indices, n_entries: int, advance: Advance
    ) -> None:
        """Row i joins the entry at ``positions[codes[i]]``, a new one from ``n_entries`` on.

        Codes, and the positions of new entries, rise in order of first appearance.
        """
        all_new = not len(positions) or positions.min() >= n_entries
        repeated = len(positions) < len(codes)
        if self.measure._pools and (repeated or not all_new):
            fresh = self._pooled(rows, codes, len(positions), advance)
            if all_new:
                self._append(self.measure._enrol(fresh))
            else:
                merged, items = self._merged(self._table, fresh, positions)
                self._table.put(merged, self.measure._enrol(items))
            return

        blocks = (self.measure._enrol(block) for _, block in self._encoded(rows, advance))
        items = collected(blocks, len(codes))
        owners = None if self._owners is None else self._owners.copy()
        if owners is None and (repeated or not all_new):
            owners = Table(Items({"owner": np.arange(n_entries)}))
        if owners is not None:
            owners.append(Items({"owner": positions[codes]}))
        self._append(items)
        self._owners = owners

    def kept(self, indices: Indices, n_entries: int) -> "Entries":
        if self.owners is None:
            return Entries(self.measure, self.dtype, self.items.take(indices))
        renumbered = np.full(n_entries, -1)
        renumbered[indices] = np.arange(len(indices))
        owners = renumbered[self.owners]
        rows = np.flatnonzero(owners >= 0)
        return Entries(
            self.measure,
            self.dtype,
            self.items.take(rows),
            owners[rows] if len(rows) > len(indices) else None,
        )

    def _append(self, items: Items) -> None:
        if len(self._table):
            self._table.append(items)
        else:
            self._table = Table(items)

    def _encoded(self, rows: Rows, advance: Advance) -> Iterator[tuple[slice, Items]]:
        """In blocks, so that memory-mapped rows are never read in whole."""
        n_rows, width = rows.shape[0], rows.shape[1] if len(rows.shape) > 1 else 1
        step = max(_BLOCK_VALUES // max(width, 1), 1024)
        for start in range(0, max(n_rows, 1), step):
            block = slice(start, start + step)
            items = self.measure._encode(rows[block], self.dtype)
            yield block, items
            advance(len(items))

    def _pooled(self, rows: Rows, codes: Indices, n_sets: int, advance: Advance) -> Items:
        table = None
        for block, items in self._encoded(rows, advance):
            positions, sets = self._merged(table, items, codes[block])
            if table is None:
                table = Table(sets)
            else:
                table.put(positions, sets, expected=n_sets)
        assert table is not None
        return table.items

    def _merged(self, table: Table | None, items: Items, owners: Indices) -> tuple[Indices, Items]:
        """The sets that these items touch, each with what the table already holds of it."""
        positions, local = np.unique(owners, return_inverse=True)
        if table is not None and len(known := positions[positions < len(table)]):
            items = Items.stacked([table.items.take(known), items])
            local = np.concatenate([np.arange(len(known)), local])
        return positions, self.measure._pool(items, local, len(positions), self.dtype)
