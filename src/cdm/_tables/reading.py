"""The columns of a mixed table, from a frame, an array or lists."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np

from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, FloatType, Mask, Rows
from cdm._util.validation import answer_dtype, in_memory, is_sparse, missing_values

_NUMBERS = (Real, Decimal, np.bool_)


@dataclass(frozen=True)
class Column:
    values: Array  # those that are present
    present: Mask  # (rows,)
    numeric: bool  # whether its type says that the values are quantities
    place: str  # how an error refers to it: "column 'age' of X"
    name: Any = None

    @property
    def integers(self) -> bool:
        kind = self.values.dtype.kind
        return kind in "iu" or (kind == "O" and _all_of((Integral,), self.values))

    def cells(self) -> Array:
        """One a row, with None where it is missing."""
        if self.present.all():
            return self.values
        cells, values = np.full(len(self.present), None), self.values
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        cells[self.present] = values.astype(str) if values.dtype == FLOAT32 else values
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
        objects = values.tolist()
        try:
            positions = {value: code for code, value in enumerate(dict.fromkeys(objects))}
        except TypeError as error:
            raise TypeError(
                f"In {self.place}, each cell of the argument must be a string, a number or "
                f"missing: {error}. Give each part of such a cell a column of its own."
            ) from None
        # Intervals, periods and the like go by their text, which a file can hold.
        plain = [key if isinstance(key, (str, bytes, *_NUMBERS)) else str(key) for key in positions]
        return plain, np.fromiter(map(positions.get, objects), np.int64, len(objects))

    def _locate(self, position: int) -> str:
        row, value = np.flatnonzero(self.present)[position], self.values[[position]].tolist()[0]
        return f"Row {row}, {self.place} is {value!r}"


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    shape: tuple[int, int]
    dtype: FloatType  # of the answers


def is_table(X: Rows) -> bool:
    """Whether its rows have several cells, as against being strings."""
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], list | tuple | np.ndarray)
    return len(getattr(X, "shape", ())) == 2


def read_table(X: Rows, name: str) -> Table:
    X = in_memory(X)
    if is_sparse(X):
        raise TypeError(f"{name} is sparse, but this needs dense data. Use {name}.toarray().")
    try:
        frame = X if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise ValueError(f"{name} has two columns of one name. Rename one of them.") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Use {name}.collect().")
    if isinstance(frame, nw.DataFrame):
        series = list(frame.iter_columns())
        narrow = all(one.dtype == nw.Float32 or _is_half(one) for one in series)
        columns = [_from_series(one, f"column {one.name!r} of {name}") for one in series]
        return Table(columns, frame.shape, FLOAT32 if narrow else FLOAT64)

    # Lists become objects, since NumPy would turn the numbers beside a string into strings.
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with rows of equal length, but has shape {array.shape}. "
            f"Reshape your data with {name}.reshape(1, -1) if it is one row, or pass a frame."
        )
    masked = np.ma.getmaskarray(X) if np.ma.isMaskedArray(X) else np.zeros(array.shape, bool)
    columns = [
        _from_array(np.ascontiguousarray(array[:, j]), ~masked[:, j], f"column {j} of {name}")
        for j in range(array.shape[1])
    ]
    return Table(columns, (len(array), len(columns)), answer_dtype(array))


def as_array(table: Table) -> Array:
    """An array that `read_table` reads alike. Times become numbers, and missing values None."""
    columns = table.columns
    kinds = {column.values.dtype.kind if column.present.all() else "O" for column in columns}
    if len(kinds) == 1 and kinds <= set("biuf"):
        return np.column_stack([column.values for column in columns])
    cells = np.full(table.shape, None)
    for place, column in enumerate(columns):
        holds_times = column.values.dtype.kind in "Mm"
        cells[column.present, place] = column.numbers("") if holds_times else column.values
    return cells


def _is_half(series: nw.Series[Any]) -> bool:
    return str(series.to_native().dtype).lower() == "float16"


def _from_series(series: nw.Series[Any], place: str) -> Column:
    if series.dtype.is_nested():
        raise TypeError(f"The cells in {place} are {series.dtype}. Give each part its own column.")
    # Without its nulls, a column of integers or booleans keeps its type.
    present = ~series.is_null().to_numpy()
    values = (series if present.all() else series.drop_nulls()).to_numpy()
    if series.dtype == nw.String:
        return Column(values, present, False, place, series.name)
    spread = np.zeros(len(present), values.dtype)
    spread[present] = values
    column = _from_array(spread, present, place)
    numeric = column.numeric and series.dtype not in (nw.Categorical, nw.Enum)
    return Column(column.values, column.present, numeric, place, series.name)


def _from_array(cells: Array, present: Mask, place: str) -> Column:
    if cells.dtype.kind in "cV":
        kind = "Complex data" if cells.dtype.kind == "c" else "Structured data"
        raise ValueError(f"{kind} not supported in {place}. Give each part its own column.")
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
