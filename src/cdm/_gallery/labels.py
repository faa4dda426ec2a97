"""The labels of a gallery's entries."""

from typing import Any

import numpy as np

from cdm._engine.items import Items
from cdm._engine.table import Table
from cdm._util.types import Array, Indices, Labels
from cdm._util.validation import as_labels, comparable_labels


class EntryLabels:
    """Either the user's labels or running integers, which are never reused.

    ``values`` is None while the labels are just the positions, which then cost no memory.
    """

    def __init__(self, values: Array | None, issued: int, named: bool) -> None:
        self._table = None if values is None else Table(Items({"label": values}))
        self.issued = issued  # the next running integer
        self.named = named
        self._positions: dict[Any, int] | None = None

    @property
    def values(self) -> Array | None:
        return None if self._table is None else self._table.items["label"]

    def __len__(self) -> int:
        return self.issued if self._table is None else len(self._table)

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
        if self._positions is None:
            known = self.at(np.arange(len(self)))
            self._positions = {label: position for position, label in enumerate(_keys(known))}
        return np.array([self._positions.get(label, -1) for label in _keys(labels)], np.int64)

    def _find_numbers(self, numbers: Indices) -> Indices:
        positions = numbers if self.values is None else np.searchsorted(self.values, numbers)
        positions = positions.clip(0, len(self) - 1)
        return np.where(self.at(positions) == numbers, positions, -1)

    def index(self, labels: Labels) -> Indices:
        wanted = as_labels(labels, "labels")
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
        if isinstance(new, int):
            result = EntryLabels(None, self.issued + new, False)
            if self._table is None:
                return result
            new = np.arange(self.issued, result.issued)
        else:
            result = EntryLabels(new, 0, True)
            if self._table is None or not len(self._table):
                return result
        result._table = self._table.copy()
        result._table.append(Items({"label": comparable_labels(new, self._table.items["label"])}))
        return result

    def take_over_lookup(self, earlier: "EntryLabels") -> None:
        """Bring the dictionary of the labels that these extend up to date, not build another."""
        positions, earlier._positions = earlier._positions, None
        if positions is not None:
            added = np.arange(len(earlier), len(self))
            positions.update(zip(_keys(self.at(added)), added.tolist(), strict=True))
            self._positions = positions

    def kept(self, indices: Indices) -> "EntryLabels":
        return EntryLabels(self.at(indices), self.issued, self.named)


def _keys(labels: Array) -> list[Any]:
    # Times of different units compare equal only as NumPy's own scalars.
    return list(labels) if labels.dtype.kind in "mM" else list(labels.tolist())
