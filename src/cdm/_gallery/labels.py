"""The labels of a gallery's entries."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdm._engine.items import Items
from cdm._engine.table import Table
from cdm._util.labels import as_labels, comparable_labels
from cdm._util.types import Array, Indices, Labels


@dataclass(frozen=True, eq=False)
class EntryLabels:
    """Either the user's labels or running integers, which are never reused.

    ``table`` is None while the labels are just the positions, which then cost no memory.
    """

    table: Table | None = None
    issued: int = 0  # the next running integer
    named: bool = False
    _positions: dict[Any, int] = field(default_factory=dict, init=False)
    """Filled on demand, and shared with the labels that extend these."""

    def __reduce__(self) -> tuple[Any, ...]:
        return EntryLabels, (self.table, self.issued, self.named)

    @property
    def values(self) -> Array | None:
        return None if self.table is None else self.table.items["label"]

    def __len__(self) -> int:
        return self.issued if self.table is None else len(self.table)

    def at(self, indices: Indices) -> Array:
        return indices.copy() if self.values is None else self.values[indices]

    def check_style(self, named: bool) -> None:
        if self.named and not named:
            raise ValueError("This gallery's entries have labels, so add needs labels too.")
        if named and self.issued:
            raise ValueError(
                "This gallery numbers its entries itself, so it takes no labels. "
                "Make a new one with labels for every row."
            )

    def find(self, labels: Array) -> Indices:
        """The position of each label, or -1."""
        if not len(self):
            return np.full(len(labels), -1)
        if not self.named and labels.dtype.kind == "i":
            return self._find_numbers(labels.astype(np.int64))
        # Labels are distinct and only ever appended, so the dictionary's length says how far it
        # has got, whichever thread took it there and wherever that was interrupted.
        added = np.arange(len(self._positions), len(self))
        self._positions.update(zip(_keys(self.at(added)), added.tolist(), strict=True))
        found = np.array([self._positions.get(label, -1) for label in _keys(labels)], np.int64)
        return np.where(found < len(self), found, -1)

    def _find_numbers(self, numbers: Indices) -> Indices:
        positions = numbers if self.values is None else np.searchsorted(self.values, numbers)
        positions = positions.clip(0, len(self) - 1)
        return np.where(self.at(positions) == numbers, positions, -1)

    def index(self, labels: Labels) -> Indices:
        """The positions of one label or several, which must be enrolled."""
        if is_one_label(labels):
            labels = [labels]
        wanted = as_labels(labels if hasattr(labels, "__getitem__") else list(labels), "labels")
        numbered = self.values is None or self.values.dtype.kind in "iuf"
        if wanted.dtype.kind == "b" and numbered and len(wanted):
            raise TypeError(
                "labels holds booleans, which would be read as the labels 0 and 1. "
                "For a mask, pass gallery.labels[mask]."
            )
        positions = self.find(wanted)
        if (positions < 0).any():
            raise ValueError(
                f"labels holds {wanted[positions < 0][:1].tolist()[0]!r}, which is not enrolled. "
                "See gallery.labels."
            )
        return positions

    def extended(self, new: Array | int) -> "EntryLabels":
        """With these labels after the others, or with so many running integers.

        It shares spare room with this object, so only one of the two may be extended again.
        """
        issued, named = (self.issued + new, False) if isinstance(new, int) else (0, True)
        if self.table is None and not named:
            return EntryLabels(None, issued)
        values = np.arange(self.issued, issued) if isinstance(new, int) else new
        if self.table is None or not len(self.table):
            return EntryLabels(_table(values), issued, named)
        values = comparable_labels(values, self.table.items["label"])
        result = EntryLabels(self.table.appended(Items({"label": values})), issued, named)
        object.__setattr__(result, "_positions", self._positions)
        return result

    def kept(self, indices: Indices) -> "EntryLabels":
        return EntryLabels(_table(self.at(indices)), self.issued, self.named)


def is_one_label(labels: Labels) -> bool:
    return isinstance(labels, str | bytes) or not np.iterable(labels)


def _table(labels: Array) -> Table:
    return Table(Items({"label": labels}))


def _keys(labels: Array) -> list[Any]:
    # Times of different units compare equal only as NumPy's own scalars.
    return list(labels) if labels.dtype.kind in "mM" else list(labels.tolist())
