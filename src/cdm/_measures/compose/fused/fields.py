"""Giving each part its columns, and only the rows in which they are present."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from cdm._util.types import Indices, Mask, Rows
from cdm._util.validation import in_memory, is_sparse, length, missing_values, take_rows

# All the columns; one, as a 1-D column; or several, by position.
PartColumns: TypeAlias = int | tuple[int, ...] | None


def as_table(X: Rows, name: str) -> Rows:
    """Something whose columns can be taken by position."""
    if isinstance(X := in_memory(X), list | tuple):
        objects = np.array(X, object)
        numeric = all(isinstance(cell, int | float | np.number) for cell in objects.flat)
        X = objects.astype(np.float64) if numeric else objects
    if len(getattr(X, "shape", ())) != 2:
        raise ValueError(
            f"{name} must be 2-D, with rows of equal length, since the parts take columns of it. "
            f"Reshape your data with {name}.reshape(1, -1) if it is one row, or pass a frame, "
            "such as frame.iloc[[0]] or pandas.DataFrame([record])."
        )
    return X.tocsr() if is_sparse(X) else X


def selected(table: Rows, selection: PartColumns) -> Rows:
    if selection is None:
        return table
    which = selection if isinstance(selection, int) else list(selection)
    if hasattr(table, "column_names"):  # Arrow's
        return table.column(which) if isinstance(which, int) else table.select(which)
    return (table.iloc if hasattr(table, "iloc") else table)[:, which]


def present_rows(field: Rows) -> Mask:
    """Those with no missing cell. Blank text is missing too."""
    if is_sparse(field):
        return np.ones(field.shape[0], bool)
    cells = np.asarray(field)
    missing = missing_values(cells)
    if cells.dtype.kind in "OUT":
        missing |= np.asarray(np.frompyfunc(_is_blank, 1, 1)(cells), bool)
    return np.asarray(~missing.any(axis=tuple(range(1, cells.ndim))))


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


@dataclass(frozen=True)
class Field:
    """A part's rows, of which row i is at ``places[i]``, or nowhere if that is -1."""

    rows: Rows
    places: Indices | None

    @classmethod
    def of(cls, table: Rows, selection: PartColumns, takes_gaps: bool = False) -> Self:
        own = selected(table, selection)
        if selection is None or takes_gaps or (present := present_rows(own)).all():
            return cls(own, None)
        return cls(
            take_rows(own, np.flatnonzero(present)), np.where(present, present.cumsum() - 1, -1)
        )

    def __getitem__(self, which: slice | Indices) -> "Field":
        if self.places is None:
            return Field(self.rows[which], None)
        present = (places := self.places[which]) >= 0
        return Field(self.rows[places[present]], np.where(present, present.cumsum() - 1, -1))


@dataclass(frozen=True)
class Fields:
    """Checked rows, part by part."""

    fields: list[Field]
    shape: tuple[int, ...]

    def __getitem__(self, which: slice | Indices) -> "Fields":
        count = len(range(self.shape[0])[which] if isinstance(which, slice) else which)
        return Fields([field[which] for field in self.fields], (count, *self.shape[1:]))


def shape_of(X: Rows) -> tuple[int, ...]:
    return length(X), *getattr(X, "shape", ())[1:2]
