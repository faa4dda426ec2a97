"""A gallery at one moment, and how threads share the latest such state."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal
from weakref import WeakSet

import numpy as np

from cdm._base.measure import Measure
from cdm._engine.store import Store
from cdm._gallery.labels import EntryLabels
from cdm._gallery.ledger import Ledger
from cdm._index.index import Index
from cdm._util.types import Array

# Beyond this many replaced entries, waiting for the readers costs more than a copy.
_MOST_PENDING = 256


@dataclass(frozen=True, eq=False)
class State:
    measure: Measure
    """Only to be handed back. The index has its scorer."""
    index: Index
    labels: EntryLabels
    pool: Literal["set", "modes"] = "set"
    ledger: Ledger = field(default_factory=Ledger)

    def compacted(self) -> "State":
        """Without anything that was removed or discarded."""
        index, ledger = self.index, self.ledger
        if not (len(index.removed) or len(index.stale) or len(ledger.dropped)):
            return self
        ledger, labels = ledger.compacted(index.removed), self.labels.compacted()
        return replace(self, index=index.compacted(), labels=labels, ledger=ledger)

    def with_table(self, table: Store) -> "State":
        return replace(self, index=replace(self.index, table=table))

    def check(self) -> None:
        """For one that comes from a file."""
        items, owners = self.index.table.items, self.index.owners
        columns = [*items.columns.values(), items.sizes]
        columns += [] if owners is None else [owners.items["owner"]]
        lengths = {column.shape[0] for column in columns if column is not None}
        if owners is None:
            consistent = lengths == {len(self.labels)}
        else:
            distinct = np.unique(owners.items["owner"])
            consistent = len(lengths) == 1 and len(distinct) == len(self.labels)
            consistent = consistent and np.array_equal(distinct, np.arange(len(distinct)))
        rows = self.ledger.rows
        gaps = (self.index.removed, self.index.stale, self.ledger.dropped, self.labels.gaps)
        consistent &= len(self.index) == len(self.labels) and not any(map(len, gaps))
        consistent &= rows is None or len(rows) == len(self.ledger.table)
        # Numbers that count or name other things set the sizes of arrays in a search.
        consistent &= _all_below(self.ledger.owners, len(self.labels))
        consistent &= items.sizes is None or bool((items.sizes > 0).all())
        consistent &= (partitions := self.index.partitions) is None or partitions.fit(len(items))
        if not (consistent and self.index.scorer.kind and isinstance(self.measure, Measure)):
            raise ValueError("the gallery's arrays disagree about its entries")


def _all_below(numbers: Array, limit: int) -> bool:
    return not numbers.size or bool(0 <= numbers.min() <= numbers.max() < limit)


class Shared:
    """The latest state. A change builds a new one and swaps it in, so none is ever seen half made.

    Writers take turns, and readers wait only for the swap.
    """

    def __init__(self, state: State) -> None:
        self.latest = state
        """Its labels may be read at any time. For its entries, call `read`."""
        self._make_locks()
        _ALL.add(self)

    def _make_locks(self) -> None:
        self._changing, self._swapping = threading.RLock(), threading.RLock()

    def read(self) -> State:
        """A state whose entries stay as they are for as long as it is kept."""
        with self._swapping:
            self._settle()
            return replace(self.latest, index=self.latest.index.leased())

    def change(self, build: Callable[[State], State]) -> None:
        with self._changing:
            state = build(self.latest)
            with self._swapping:
                self.latest, table = state, state.index.table
                if table.pending and (not table.is_read or len(table.pending[0]) > _MOST_PENDING):
                    self._settle()

    def _settle(self) -> None:
        if self.latest.index.table.pending:
            self.latest = self.latest.with_table(self.latest.index.table.settled())


_ALL: WeakSet[Shared] = WeakSet()


def _unlock_all() -> None:
    """A forked child inherits locks, but not the threads that hold them."""
    for shared in _ALL:
        shared._make_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
