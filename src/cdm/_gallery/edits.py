"""The changes to a gallery, each from one state to the next."""

from dataclasses import replace

import numpy as np

from cdm._engine.store import collected
from cdm._gallery.keepers.best_row import BestRow
from cdm._gallery.keepers.by_modes import ByModes
from cdm._gallery.keepers.by_sets import BySets
from cdm._gallery.keepers.keeper import Keeper
from cdm._gallery.labels import EntryLabels, is_one_label
from cdm._gallery.state import State
from cdm._util.labels import as_labels, by_first_appearance, check_labels
from cdm._util.progress import progress, silent
from cdm._util.types import FLOAT64, Array, Indices, Labels, Rows

# The gaps are closed once they are this share of the memory.
_MOST_WASTED = 0.25


def _keeper(state: State) -> Keeper:
    pooling = state.index.scorer.pooling
    return ByModes() if state.pool == "modes" else BySets(pooling) if pooling else BestRow()


def _tidied(earlier: State, state: State) -> State:
    if state.index.wants_partitions:
        state = replace(state, index=state.index.with_partitions_following(earlier.index))
    wasted = state.index.wasted + len(state.ledger.dropped) / max(len(state.ledger.table), 1)
    return state.compacted() if wasted > _MOST_WASTED else state


def _each_label(labels: Labels, n_rows: int) -> Array:
    return check_labels([labels] * n_rows if is_one_label(labels) else labels, n_rows, "labels")


def _placed(known: EntryLabels, labels: Labels | None, count: int) -> tuple[Indices, EntryLabels]:
    """The slot of each of so many items, and the labels with any that are new."""
    known.check_style(labels is not None)
    if labels is None:
        return known.n_slots + np.arange(count), known.extended(count)
    distinct, codes = by_first_appearance(_each_label(labels, count), "labels")
    slots = known.find(distinct)
    new = slots < 0
    slots[new] = known.n_slots + np.arange(np.count_nonzero(new))
    return slots[codes], known.extended(distinct[new])


def added(state: State, rows: Rows, labels: Labels | None, verbose: bool) -> State:
    index = state.index
    if index.is_blank:
        state = replace(state, index=(index := replace(index, dtype=index.scorer.dtype(rows))))
    slots, extended = _placed(state.labels, labels, int(rows.shape[0]))
    with progress(verbose, "enrolling", len(slots), "row") as advance:
        new = _keeper(state).added(state, index.encoded(rows, advance), slots)
    return _tidied(state, replace(new, labels=extended))


def _without(state: State, slots: Indices) -> State:
    index = state.index.without(slots)
    return replace(state, index=index, labels=state.labels.with_gaps(index.removed))


def removed(state: State, labels: Labels) -> State:
    return _tidied(state, _without(state, state.labels.with_twins(state.labels.slots(labels))))


def merged(state: State, labels: Labels, into: Labels) -> State:
    if not is_one_label(into):
        raise TypeError(f"into must be one label, not a {type(into).__name__}.")
    known, name = state.labels, as_labels([into], "into")
    host = known.find(name)
    if not known.named and host[0] < 0:
        raise ValueError(
            f"This gallery numbers its entries itself, so into={into!r} must be one of them."
        )
    if not len(slots := known.with_twins(np.r_[known.slots(labels), host[host >= 0]])):
        return state
    # The entry stands where its first row came. A running number must stay in its own place.
    kept = int(slots[0] if known.named else host[0])
    new = _keeper(state).merged(state, slots, kept) if len(slots) > 1 else state
    new = _without(new, slots[slots != kept])
    if kept != host[0]:
        new = replace(new, labels=new.labels.renamed(kept, name))
    return _tidied(state, new)


def discarded(state: State, rows: Rows, labels: Labels) -> State:
    slots = state.labels.slots(_each_label(labels, int(rows.shape[0])))
    if not len(slots):
        return state
    items = collected(state.index.encoded(rows, silent), len(slots))
    return _tidied(state, _without(*_keeper(state).discarded(state, items, slots)))


def extended(state: State, other: State) -> State:
    if not other.index.scorer.same_as(state.index.scorer):
        raise ValueError(
            "other is a gallery of a different measure, so its entries cannot join these. "
            "Make both galleries from the same fitted measure."
        )
    if not len(other.index):
        return state
    if state.index.is_blank:
        state = replace(state, index=replace(state.index, dtype=other.index.dtype))
    contents = _keeper(other := other.compacted()).contents(other)
    if state.index.dtype == FLOAT64 != other.index.dtype:
        raise ValueError(
            "other is a float32 gallery, and no longer holds the digits that this float64 one "
            "promises. Add its rows instead, or extend it by this one."
        )
    if state.pool == "modes" and (contents.items.counts() > 1).any():
        raise ValueError(
            "other no longer holds the rows that it pooled, so their modes cannot be found. "
            "Add the rows instead, or make this gallery with pool='set'."
        )
    names = other.labels.at(np.arange(len(other.labels))) if other.labels.named else None
    slots, labels = _placed(state.labels, names, len(other.labels))
    # As a copy, so that neither gallery's edits reach the other.
    items = contents.items.take(order := np.argsort(contents.owners, kind="stable"))
    new = _keeper(state).added(state, iter([items]), slots[contents.owners[order]])
    if contents.marks and state.pool == "set":
        ledger = new.ledger.appended(slots[contents.marks[0]], contents.marks[1].copy())
        new = replace(new, ledger=ledger)
    return _tidied(state, replace(new, labels=labels))
