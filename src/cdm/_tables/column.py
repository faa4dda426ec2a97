"""One column of a table: its values in their own type, and its gaps."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import count
from numbers import Integral, Real
from typing import Any

import numpy as np

from cdm._tables.text import as_objects
from cdm._util.types import Array, Doubles, Indices, Mask
from cdm._util.validation import missing_values

_NUMBERS = (Real, Decimal, np.bool_)


@dataclass(frozen=True)
class Column:
    values: Array  # those that are present
    present: Mask  # (rows,)
    numeric: bool  # whether its type says that the values are quantities
    place: str  # how an error refers to it: "column 'age' of X"
    name: Any = None
    kept: dict[Any, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def integers(self) -> bool:
        kind = self.values.dtype.kind
        return kind in "iu" or (kind == "O" and _all_of((Integral,), self.values))

    def at(self, rows: Indices) -> Array:
        """The cells of some rows, with None for a gap."""
        present, values = self.present[rows], self.values
        chosen = values[(np.cumsum(self.present) - 1)[rows[present]]]
        if present.all():
            return np.asarray(chosen)
        cells = np.full(len(rows), None)
        cells[present] = as_objects(chosen)
        return cells

    def numbers(self, remedy: str) -> Doubles:
        """The values as finite numbers; times count in microseconds."""
        values = self.values
        if values.dtype.kind in "Mm":
            return values.astype(f"{values.dtype.kind}8[us]").astype(np.int64).astype(np.float64)
        if values.dtype.kind not in "biuf" and not _all_of(_NUMBERS, values):
            first = next(i for i, value in enumerate(values) if not isinstance(value, _NUMBERS))
            raise TypeError(f"{self._locate(first)}, where a number is needed. {remedy}")
        numbers = values.astype(np.float64)
        if not np.isfinite(numbers).all():
            raise ValueError(
                f"{self._locate(int(np.isinf(numbers).argmax()))}. Replace infinity by a finite "
                "number, or by NaN if the value is missing."
            )
        return numbers

    def distinct(self) -> tuple[list[Any], Array]:
        """The different values as Python objects, and each value's position among them."""
        values = self.values
        if values.dtype.kind in "Mm":
            values = self.numbers("")
        if values.dtype.kind in "biuf":
            found, codes = np.unique(values, return_inverse=True)
            return found.tolist(), codes
        try:
            listed, codes = distinct(values.tolist())
        except TypeError as error:
            raise TypeError(
                f"In {self.place}, each cell of the argument must be a string, a number or "
                f"missing: {error}. Give each part of such a cell a column of its own."
            ) from None
        # Intervals, periods and the like go by their text, which a file can hold.
        plain = [key if isinstance(key, (str, bytes, *_NUMBERS)) else str(key) for key in listed]
        return plain, codes

    def factorised(self) -> tuple[Array, Array]:
        """The different values in their own type, and each row's int32 position there, or -1."""
        values, codes = self.values, np.full(len(self.present), -1, np.int32)
        if values.dtype.kind not in "OUST":
            found, codes[self.present] = np.unique(values, return_inverse=True)
            return found, codes
        try:
            listed, codes[self.present] = distinct(values.tolist())
        except TypeError:  # Cells that are lists have no hash.
            listed, codes[self.present] = values.tolist(), np.arange(len(values))
        return np.fromiter(listed, object, len(listed)), codes

    def _locate(self, position: int) -> str:
        row, value = np.flatnonzero(self.present)[position], self.values[[position]].tolist()[0]
        return f"Row {row}, {self.place} is {value!r}"


def distinct(values: Iterable[Any]) -> tuple[list[Any], Indices]:
    """In order of first appearance, and each value's position among them."""
    positions: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, values), np.int64)
    return list(positions), codes


def column_of(cells: Array, present: Mask, place: str) -> Column:
    if cells.dtype.kind in "cV":
        kind = "Complex data" if cells.dtype.kind == "c" else "Structured data"
        raise ValueError(f"{kind} not supported in {place}. Give each part its own column.")
    if cells.dtype.kind == "O" and set(map(type, cells)) <= {str, type(None), float}:
        present = present & (cells == cells) & np.not_equal(cells, np.array(None))  # far quicker
    else:
        present = present & ~missing_values(cells)
    values = cells[present]
    if values.dtype.kind != "O":
        return Column(values, present, values.dtype.kind in "iufMm", place)
    kinds = set(map(type, values))
    if kinds and all(issubclass(kind, date) for kind in kinds):
        return Column(_times(values), present, True, place)
    numeric = all(issubclass(kind, _NUMBERS) for kind in kinds)
    return Column(values, present, numeric, place)


def _times(values: Array) -> Array:
    """Dates and times as datetime64, in UTC if they have a zone."""

    def naive(time: Any) -> Any:
        offset = time.utcoffset() if isinstance(time, datetime) else None
        return time if offset is None else time.replace(tzinfo=None) - offset

    return np.array([naive(time) for time in values], "datetime64[us]")


def _all_of(kinds: tuple[type, ...], values: Array) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, values)))
