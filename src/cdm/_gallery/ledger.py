"""The enrolled rows of entries that were pooled, as far as later edits need them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from cdm._engine.items import Items
from cdm._engine.store import Store
from cdm._index.gaps import Gaps
from cdm._index.index import owned_by
from cdm._util.types import Doubles, Indices


def _no_rows() -> Store:
    return Store(Items({"owner": np.empty(0, np.int64), "mark": np.empty(0)}))


@dataclass(frozen=True, eq=False)
class Ledger:
    """Under modes it has every row. Under sets it has only marks, and none for an entry of one."""

    table: Store = field(default_factory=_no_rows)
    rows: Store | None = None
    dropped: Gaps = field(default_factory=Gaps)

    @property
    def owners(self) -> Indices:
        return np.asarray(self.table.items["owner"])

    @property
    def marks(self) -> Doubles:
        return np.asarray(self.table.items["mark"])

    def appended(self, owners: Indices, marks: Doubles, rows: Items | None = None) -> Self:
        table = self.table.appended(Items({"owner": owners, "mark": np.ascontiguousarray(marks)}))
        if rows is None:
            return replace(self, table=table)
        return replace(
            self, table=table, rows=Store(rows) if self.rows is None else self.rows.appended(rows)
        )

    def of(self, slots: Indices) -> tuple[Indices, Indices]:
        """The places of some entries' rows, and the owner of each."""
        return owned_by(self.owners, self.dropped, slots)

    def without(self, places: Indices) -> Self:
        return replace(self, dropped=self.dropped.joined(np.sort(places)))

    def reowned(self, slots: Indices, owner: int) -> Self:
        owners = np.where(np.isin(self.owners, slots), owner, self.owners)
        return replace(self, table=Store(Items({"owner": owners, "mark": self.marks})))

    def compacted(self, removed: Gaps) -> "Ledger":
        places = self.dropped.filled(len(self.table))
        kept = self.table.take(places := places[~removed.hold(self.owners[places])])
        table = Store(kept.extended(owner=removed.positions_of(kept["owner"])))
        return Ledger(table, None if self.rows is None else Store(self.rows.take(places)))
