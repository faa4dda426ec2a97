"""Each entry is one item, into which its rows were pooled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cdm._base.scorer import Pooling, pooled
from cdm._engine.items import Items
from cdm._engine.store import Store, collected
from cdm._gallery.keepers.keeper import Contents, Keeper, are_all_new, check_found
from cdm._gallery.marks import marks_of, matches
from cdm._gallery.state import State
from cdm._index.index import Index
from cdm._util.labels import by_first_appearance
from cdm._util.types import FloatType, Indices

_REMEDY = "Remove the label and add its other rows again, or enrol with pool='modes'."


@dataclass(frozen=True)
class BySets(Keeper):
    pooling: Pooling

    def added(self, state: State, blocks: Iterator[Items], slots: Indices) -> State:
        index = state.index
        if are_all_new(state, slots):
            items = collected(map(index.scorer.enrol, blocks), len(slots))
            return replace(state, index=index.put(slots, items))
        distinct, codes = by_first_appearance(slots)
        marks, done = np.empty(len(slots)), 0
        table = Index.empty(index.scorer, index.dtype).table
        for items in blocks:
            block, done = slice(done, done + len(items)), done + len(items)
            marks[block] = np.where(items.counts() == 1, marks_of(items)[:, 0], np.nan)
            places, sets = self._with(table, items, codes[block], index.dtype)
            table = table.put(places, sets, expected=len(distinct)).settled()
        sets = table.items
        if len(known := np.sort(distinct[distinct < index.n_slots])):
            state = _with_lone_rows_marked(state, known)
            distinct, sets = self._with(index.table, sets, distinct, index.dtype)
        in_sets = (sets.counts()[distinct.searchsorted(slots)] > 1) & ~np.isnan(marks)
        ledger = state.ledger.appended(slots[in_sets], marks[in_sets])
        return replace(state, index=index.put(distinct, index.scorer.enrol(sets)), ledger=ledger)

    def _with(
        self, table: Store, items: Items, owners: Indices, dtype: FloatType
    ) -> tuple[Indices, Items]:
        """The sets that these items touch, each with what the table already holds of it."""
        slots, local = np.unique(owners, return_inverse=True)
        if len(known := slots[slots < len(table)]):
            items = Items.stacked([table.take(known), items])
            local = np.concatenate([np.arange(len(known)), local])
        return slots, pooled(self.pooling, items, local, len(slots), dtype)

    def merged(self, state: State, slots: Indices, into: int) -> State:
        index, ledger = state.index, _with_lone_rows_marked(state, slots).ledger
        whole = pooled(self.pooling, index.table.take(slots), 0 * slots, 1, index.dtype)
        index = index.put(np.array([into]), index.scorer.enrol(whole))
        return replace(state, index=index, ledger=ledger.reowned(slots, into))

    def discarded(self, state: State, rows: Items, slots: Indices) -> tuple[State, Indices]:
        index, (touched, local, counts) = state.index, np.unique(slots, False, True, True)
        sizes = index.table.take(touched).counts()
        ledger = _with_lone_rows_marked(state, touched).ledger
        places, owners = ledger.of(touched)
        found = matches(rows, slots, ledger.marks[places], owners)
        unmarked = np.bincount(touched.searchsorted(owners), minlength=len(touched)) < sizes
        if unmarked[local[found < 0]].any():
            raise ValueError(
                "This gallery comes from a file of format 1, and no longer holds which rows it "
                f"pooled. {_REMEDY}"
            )
        left = sizes - counts
        alone = np.flatnonzero(np.isin(owners, touched[left == 1]))
        ledger = ledger.without(places[np.union1d(check_found(found), alone)])
        if len(leaving := np.flatnonzero(left[local] > 0)):
            cancelling = self._negated(rows.take(leaving), index.scorer.columns.owner)
            kept, sets = self._with(index.table, cancelling, slots[leaving], index.dtype)
            index = index.put(kept, index.scorer.enrol(sets))
        return replace(state, index=index, ledger=ledger), touched[left == 0]

    def _negated(self, rows: Items, owner: str) -> Items:
        if (sums := self.pooling.sums) is None:
            raise ValueError(
                f"This gallery no longer holds the rows that it pooled, and {owner} cannot take "
                f"one back out of a set. {_REMEDY}"
            )
        negated = {
            name: column.astype(np.float64) * -1
            for name, column in rows.columns.items()
            if name.rpartition("/")[2] in sums
        }
        return Items({**rows.columns, **negated}, -rows.counts())

    def contents(self, state: State) -> Contents:
        marks = state.ledger.owners, state.ledger.marks
        return Contents(state.index.table.items, np.arange(len(state.index)), marks)


def _with_lone_rows_marked(state: State, slots: Indices) -> State:
    """An entry of one row is that row, until it is pooled."""
    entries = state.index.table.take(slots)
    if not len(lone := np.flatnonzero(entries.counts() == 1)):
        return state
    return replace(
        state, ledger=state.ledger.appended(slots[lone], marks_of(entries.take(lone))[:, 0])
    )
