"""Modes are the items. The rows are kept too, so that a label's modes can be found afresh.

An entry of one row is that row, and is not kept twice. While all entries are so, the index needs no
owners either, and costs what it does under any other keeper.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdm._engine.items import Items
from cdm._engine.store import Store, collected
from cdm._gallery.keepers.keeper import Contents, Keeper, are_all_new, check_found
from cdm._gallery.ledger import Ledger
from cdm._gallery.marks import as_encoded, marks_of, matches
from cdm._gallery.modes import modes_of
from cdm._gallery.state import State
from cdm._index.index import Index
from cdm._util.types import Indices


class ByModes(Keeper):
    def added(self, state: State, blocks: Iterator[Items], slots: Indices) -> State:
        index = state.index
        if are_all_new(state, slots):
            items = collected(map(index.scorer.enrol, blocks), len(slots))
            if index.owners is None:
                return replace(state, index=index.put(slots, items))
            return replace(state, index=index.with_members(items, slots, np.zeros(len(slots))))
        rows, known = collected(blocks, len(slots)), np.unique(slots[slots < index.n_slots])
        earlier = _ledger_with_all_rows(state, known)
        ledger = earlier.appended(slots, marks_of(rows)[:, 0], rows)
        places = np.r_[earlier.of(known)[0], len(earlier.table) : len(ledger.table)]
        return _refound(state, ledger, known, places)

    def merged(self, state: State, slots: Indices, into: int) -> State:
        ledger = _ledger_with_all_rows(state, slots).reowned(slots, into)
        return _refound(state, ledger, slots, ledger.of(np.array([into]))[0])

    def discarded(self, state: State, rows: Items, slots: Indices) -> tuple[State, Indices]:
        ledger = _ledger_with_all_rows(state, touched := np.unique(slots))
        places, owners = ledger.of(touched)
        found = check_found(matches(rows, slots, ledger.marks[places], owners))
        state = _refound(state, ledger.without(places[found]), touched, np.delete(places, found))
        return state, np.setdiff1d(touched, np.delete(owners, found))

    def contents(self, state: State) -> Contents:
        rows, owners = _lone_rows(state, np.arange(len(state.index)))
        if (kept := state.ledger.rows) is None:
            return Contents(rows, owners)
        return Contents(Items.stacked([rows, kept.items]), np.r_[owners, state.ledger.owners])


def _lone_rows(state: State, slots: Indices) -> tuple[Items, Indices]:
    """The rows of those entries that have none in the ledger, and the owner of each."""
    places, owners = state.index.members_of(np.setdiff1d(slots, state.ledger.of(slots)[1]))
    rows, kept = state.index.table.take(places), state.ledger.rows
    if not kept:
        return as_encoded(rows), owners
    return Items({name: rows[name] for name in kept.items.columns}), owners


def _ledger_with_all_rows(state: State, slots: Indices) -> Ledger:
    if not len(slots):
        return state.ledger
    rows, owners = _lone_rows(state, slots)
    if not len(owners):
        return state.ledger
    return state.ledger.appended(owners, marks_of(rows)[:, 0], rows)


def _with_shares(index: Index) -> Index:
    if index.owners is not None:
        return index
    columns = {"owner": np.arange(index.n_slots), "log_share": np.zeros(index.n_slots)}
    return replace(index, owners=Store(Items(columns)), n_owners=index.n_slots)


def _refound(state: State, ledger: Ledger, outdated: Indices, places: Indices) -> State:
    """With the modes of the rows at these places, instead of those of the outdated entries."""
    assert ledger.rows is not None
    index = _with_shares(state.index).without_members(state.index.members_of(outdated)[0])
    rows = ledger.rows.items if len(places) == len(ledger.rows) else ledger.rows.take(places)
    for modes in modes_of(
        index.scorer, rows, ledger.owners[places], ledger.marks[places], index.dtype
    ):
        index = index.with_members(index.scorer.enrol(modes.items), modes.owners, modes.log_shares)
    return replace(state, index=index, ledger=ledger)
