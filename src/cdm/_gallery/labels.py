"""The labels of a gallery's entries."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cdm._engine.items import Items
from cdm._engine.store import Store
from cdm._index.gaps import Gaps
from cdm._util.labels import as_labels, comparable_labels
from cdm._util.types import Array, Indices, Labels


@dataclass
class _Lookup:
    """The slots of labels, filled on demand and shared with all later states of those labels.

    Filling it twice changes nothing, so threads need no lock and an interruption does no harm.
    """

    first: dict[Any, int] = field(default_factory=dict)
    later: dict[int, int] = field(default_factory=dict)
    """For a label that was removed and enrolled again: from each of its slots to the next."""
    count: int = 0

    def fill(self, keys: list[Any], slots: Iterable[int], count: int) -> None:
        for slot, key in zip(slots, keys, strict=True):
            earlier = self.first.setdefault(key, slot)
            while earlier < slot:
                earlier = self.later.setdefault(earlier, slot)
        self.count = max(self.count, count)

    def last(self, key: Any, limit: int) -> int:
        slot = self.first.get(key, limit)
        while self.later.get(slot, limit) < limit:
            slot = self.later[slot]
        return slot if slot < limit else -1

    def all(self, key: Any, limit: int) -> Iterator[int]:
        slot = self.first.get(key, limit)
        while slot < limit:
            yield slot
            slot = self.later.get(slot, limit)


@dataclass(frozen=True, eq=False)
class EntryLabels:
    """Either the user's labels or running integers, which are never reused.

    ``table`` is None while the labels are just the slots, which then cost no memory.
    """

    table: Store | None = None
    issued: int = 0  # the next running integer
    named: bool = False
    gaps: Gaps = field(default_factory=Gaps)
    _lookup: _Lookup = field(default_factory=_Lookup, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return EntryLabels, (self.table, self.issued, self.named, self.gaps)

    def _with(self, **changes: Any) -> "EntryLabels":
        """For changes that leave every slot its label."""
        object.__setattr__(twin := replace(self, **changes), "_lookup", self._lookup)
        return twin

    @property
    def values(self) -> Array | None:
        return None if self.table is None else self.table.items["label"]

    @property
    def n_slots(self) -> int:
        return self.issued if self.table is None else len(self.table)

    def __len__(self) -> int:
        return self.n_slots - len(self.gaps)

    def of_slots(self, slots: Indices) -> Array:
        return slots.copy() if self.values is None else self.values[slots]

    def at(self, positions: Indices) -> Array:
        return self.of_slots(self.gaps.slots_at(positions))

    def listed(self) -> Array:
        """All of them, uncopied if there are no gaps."""
        if self.values is not None and not len(self.gaps):
            return self.values.view()
        return self.of_slots(self.gaps.filled(self.n_slots))

    def check_style(self, named: bool) -> None:
        if self.named and not named:
            raise ValueError("This gallery's entries have labels, so add needs labels too.")
        if named and self.issued:
            raise ValueError(
                "This gallery numbers its entries itself, so it takes no labels. "
                "Make a new one with labels for every row."
            )

    def find(self, labels: Array) -> Indices:
        """The slot of each label, or -1."""
        if not len(self):
            return np.full(len(labels), -1)
        numbered = not self.named and labels.dtype.kind == "i"
        slots = self._of_numbers(labels.astype(np.int64)) if numbered else self._looked_up(labels)
        return np.where(self.gaps.hold(slots), -1, slots) if len(self.gaps) else slots

    def _looked_up(self, labels: Array) -> Indices:
        lookup, limit = self._lookup, self.n_slots
        if (start := lookup.count) < limit:
            lookup.fill(_keys(self.of_slots(np.arange(start, limit))), range(start, limit), limit)
        return np.array([lookup.last(key, limit) for key in _keys(labels)], np.int64)

    def _of_numbers(self, numbers: Indices) -> Indices:
        slots = numbers if self.values is None else np.searchsorted(self.values, numbers)
        slots = slots.clip(0, self.n_slots - 1)
        return np.where(self.of_slots(slots) == numbers, slots, -1)

    def slots(self, labels: Labels, name: str = "labels") -> Indices:
        """Of one label or several, which must be enrolled."""
        if is_one_label(labels):
            labels = [labels]
        wanted = as_labels(labels if hasattr(labels, "__getitem__") else list(labels), name)
        numbered = self.values is None or self.values.dtype.kind in "iuf"
        if wanted.dtype.kind == "b" and numbered and len(wanted):
            raise TypeError(
                f"{name} holds booleans, which would be read as the labels 0 and 1. "
                "For a mask, pass gallery.labels[mask]."
            )
        slots = self.find(wanted)
        if (slots < 0).any():
            raise ValueError(
                f"{name} holds {wanted[slots < 0][:1].tolist()[0]!r}, which is not enrolled. "
                "See gallery.labels."
            )
        return slots

    def with_twins(self, slots: Indices) -> Indices:
        """Ascending, with any other entries of the same labels, which an old file may hold."""
        if not (self.named and self._lookup.later):
            return np.unique(slots)
        found = [
            slot
            for key in _keys(self.of_slots(slots))
            for slot in self._lookup.all(key, self.n_slots)
        ]
        distinct = np.unique(np.array(found, np.int64))
        return distinct[~self.gaps.hold(distinct)]

    def index(self, labels: Labels, name: str = "labels") -> Indices:
        return self.gaps.positions_of(self.slots(labels, name))

    def chosen(self, among: Labels | None) -> Indices | None:
        """The ascending positions of some labels, or of a mask."""
        if among is None:
            return None
        among = list(among) if isinstance(among, Iterator) else among
        if is_one_label(among) or not isinstance(next(iter(among), None), bool | np.bool_):
            return np.unique_counts(self.index(among, "among")).values
        if len(among) == len(self):
            return np.flatnonzero(among)
        if self.values is not None and self.values.dtype.kind == "b":
            return np.unique(self.index(among, "among"))
        raise ValueError(
            f"among is a mask of length {len(among):,}, but the gallery has {len(self):,} entries. "
            "Pass one value an entry, in the order of gallery.labels."
        )

    def extended(self, new: Array | int) -> "EntryLabels":
        """With these labels after the others, or with so many running integers.

        It shares spare room with this object, so only one of the two may be extended again.
        """
        issued, named = (self.issued + new, False) if isinstance(new, int) else (0, True)
        if self.table is None and not named:
            return self._with(issued=issued)
        values = np.arange(self.issued, issued) if isinstance(new, int) else new
        if self.table is None or not len(self.table):
            return EntryLabels(_table(values), issued, named)
        values = comparable_labels(values, self.table.items["label"])
        return self._with(table=self.table.appended(Items({"label": values})), issued=issued)

    def with_gaps(self, gaps: Gaps) -> "EntryLabels":
        return self._with(gaps=gaps)

    def renamed(self, slot: int, label: Array) -> "EntryLabels":
        assert self.values is not None
        values = np.concatenate(
            [self.values[:slot], comparable_labels(label, self.values), self.values[slot + 1 :]]
        )
        twin = replace(self, table=_table(values))
        # A later slot that was given up may still bear a label that has moved to an earlier one.
        in_use = self.gaps.filled(len(values))
        twin._lookup.fill(_keys(values[in_use]), in_use.tolist(), len(values))
        return twin

    def compacted(self) -> "EntryLabels":
        return (
            EntryLabels(_table(self.listed()), self.issued, self.named) if len(self.gaps) else self
        )


def is_one_label(labels: Labels) -> bool:
    return isinstance(labels, str | bytes) or not np.iterable(labels)


def _table(labels: Array) -> Store:
    return Store(Items({"label": labels}))


def _keys(labels: Array) -> list[Any]:
    # Times of different units compare equal only as NumPy's own scalars.
    return list(labels) if labels.dtype.kind in "mM" else list(labels.tolist())
