"""Modes are the items. The rows are kept too, so that a label's modes can be found afresh."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cdm._engine.items import Items
from cdm._engine.store import collected
from cdm._gallery.keepers.keeper import Contents, Keeper, check_found
from cdm._gallery.ledger import Ledger
from cdm._gallery.marks import marks_of, matches
from cdm._gallery.modes import modes_of
from cdm._gallery.state import State
from cdm._util.types import Indices


class ByModes(Keeper):
    def added(self, state: State, blocks: Iterator[Items], slots: Indices) -> State:
        rows, known = collected(blocks, len(slots)), np.unique(slots[slots < state.index.n_slots])
        if not len(slots):
            return replace(
                state,
                index=state.index.with_members(state.index.scorer.enrol(rows), slots, np.empty(0)),
            )
        ledger = state.ledger.appended(slots, marks_of(rows)[:, 0], rows)
        places = np.r_[state.ledger.of(known)[0], len(state.ledger.table) : len(ledger.table)]
        return _refound(state, ledger, known, places)

    def merged(self, state: State, slots: Indices, into: int) -> State:
        ledger = state.ledger.reowned(slots, into)
        return _refound(state, ledger, slots, ledger.of(np.array([into]))[0])

    def discarded(self, state: State, rows: Items, slots: Indices) -> tuple[State, Indices]:
        places, owners = state.ledger.of(touched := np.unique(slots))
        found = check_found(matches(rows, slots, state.ledger.marks[places], owners))
        state = _refound(
            state, state.ledger.without(places[found]), touched, np.delete(places, found)
        )
        return state, np.setdiff1d(touched, np.delete(owners, found))

    def contents(self, state: State) -> Contents:
        assert state.ledger.rows is not None
        return Contents(state.ledger.rows.items, state.ledger.owners)


def _refound(state: State, ledger: Ledger, outdated: Indices, places: Indices) -> State:
    """With the modes of the rows at these places, instead of those of the outdated entries."""
    assert ledger.rows is not None
    index = state.index.without_members(state.index.members_of(outdated)[0])
    rows = ledger.rows.items if len(places) == len(ledger.rows) else ledger.rows.take(places)
    for modes in modes_of(
        index.scorer, rows, ledger.owners[places], ledger.marks[places], index.dtype
    ):
        index = index.with_members(index.scorer.enrol(modes.items), modes.owners, modes.log_shares)
    return replace(state, index=index, ledger=ledger)
