"""For a measure that cannot pool: every row is an item, and an entry scores as its best."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdm._engine.items import Items
from cdm._engine.store import collected
from cdm._gallery.keepers.keeper import Contents, Keeper, are_all_new, check_found
from cdm._gallery.marks import marks_of, matches
from cdm._gallery.state import State
from cdm._util.types import Indices


class BestRow(Keeper):
    def added(self, state: State, blocks: Iterator[Items], slots: Indices) -> State:
        index = state.index
        items = collected(map(index.scorer.enrol, blocks), len(slots))
        if index.owners is None and are_all_new(state, slots):
            return replace(state, index=index.put(slots, items))
        return replace(state, index=index.with_members(items, slots))

    def merged(self, state: State, slots: Indices, into: int) -> State:
        return replace(state, index=state.index.reowned(state.index.members_of(slots)[0], into))

    def discarded(self, state: State, rows: Items, slots: Indices) -> tuple[State, Indices]:
        index = state.index
        places, owners = index.members_of(np.unique(slots))
        found = check_found(matches(rows, slots, marks_of(index.table.take(places))[:, 0], owners))
        if index.owners is not None:
            index = index.without_members(places[found])
        return replace(state, index=index), np.setdiff1d(slots, np.delete(owners, found))

    def contents(self, state: State) -> Contents:
        return Contents(state.index.table.items, state.index.item_owners())
