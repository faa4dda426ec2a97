"""The columns of a table, from any container in which people keep one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from cdm._engine.threads import in_threads
from cdm._tables.cells import Cells
from cdm._tables.column import Column, column_of, distinct
from cdm._util.types import FLOAT32, FLOAT64, Array, FloatType, Rows
from cdm._util.validation import answer_dtype, in_memory, is_instance, is_sparse, length, take_rows


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    shape: tuple[int, int]
    dtype: FloatType  # of the answers

    @property
    def names(self) -> tuple[str, ...] | None:
        """None unless every column has one that is a string."""
        names = tuple(column.name for column in self.columns)
        return names if names and all(isinstance(name, str) for name in names) else None


def is_table(X: Rows) -> bool:
    """Whether its rows have several cells, as against being strings."""
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], list | tuple | np.ndarray | Mapping)
    if hasattr(X, "shape"):
        return len(X.shape) == 2
    return isinstance(X, Mapping) or isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame)


def holds_strings(X: Rows) -> bool:
    """Whether it is a list, a series or a 1-D array with a string in it."""
    if isinstance(X, str | bytes):
        return True
    if is_sparse(X) or is_table(X) or not np.iterable(X):
        return False
    cells = np.asarray(X) if hasattr(X, "__array__") else X
    return any(isinstance(cell, str | bytes) for cell in cells)


def read_table(X: Rows, name: str) -> Table:
    if isinstance(X, Table):
        return X
    X = in_memory(X)
    if is_sparse(X):
        raise TypeError(f"{name} is sparse, but this needs dense data. Use {name}.toarray().")
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        keys = dict.fromkeys(key for row in X for key in row)
        X = {key: [row.get(key) for row in X] for key in keys}
    if isinstance(X, Mapping):
        return _from_mapping(X, name)
    try:
        frame = X if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise ValueError(f"{name} has two columns of one name. Rename one of them.") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        series = list(frame.iter_columns())
        narrow = all(one.dtype == nw.Float32 or _is_half(one) for one in series)
        read = in_threads(
            lambda one: _from_series(one, f"column {one.name!r} of {name}"), series, len(frame)
        )
        columns = list(read)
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
        column_of(np.ascontiguousarray(array[:, j]), ~masked[:, j], f"column {j} of {name}")
        for j in range(array.shape[1])
    ]
    return Table(columns, (len(array), len(columns)), answer_dtype(array))


def read_records(X: Rows, name: str) -> Table:
    """As `read_table`, but a list of strings is a table of one column."""
    if is_table(X := in_memory(X)) or is_sparse(X):
        return read_table(X, name)
    if isinstance(X, str | bytes) or not (np.iterable(X) or hasattr(X, "__array__")):
        raise TypeError(
            f"{name} must be a list of strings or a table, not a {type(X).__name__}. "
            f"For one string, pass [{name}]."
        )
    if hasattr(X, "__array__") and (
        np.ndim(X) != 1 or (type(X) is np.ndarray and X.dtype == float)
    ):
        return read_table(X, name)  # It says how to reshape one row of measurements.
    column = replace(read_column(X, name), name=None)
    return Table([column], (len(column.present), 1), FLOAT64)


def count_records(X: Rows) -> int:
    """The rows of anything that a measure may take, also where that has no length."""
    if isinstance(X, Mapping) or (
        is_table(X) and not hasattr(X, "__len__") and not hasattr(X, "shape")
    ):
        return read_table(X, "X").shape[0]
    try:
        return length(X)
    except TypeError:
        raise TypeError(f"X must be a table or a list, one row an item, not {X!r:.60}.") from None


def as_one_row(row: Any, name: str) -> Rows:
    """A string, a record or a row of a frame, as something that has rows."""
    if is_instance(row, "pandas", "Series"):
        row = (
            row.to_dict()
            if row.dtype.kind not in "biuf" or row.index.dtype.kind != "i"
            else row.to_numpy()
        )
    is_a_record = isinstance(row, Mapping) and not all(
        isinstance(own, list) and len(own) == 1 for own in row.values()
    )
    if (
        isinstance(row, str)
        or is_a_record
        or (isinstance(row, np.ndarray | tuple) and np.ndim(row) == 1)
    ):
        return [row]
    if (count := count_records(row)) != 1:
        raise ValueError(f"{name} must be one row, but has {count}. Pass such as frame.iloc[0].")
    return row


def twice(X: Rows) -> Rows:
    """From one row, two that are the same."""
    if isinstance(X, Mapping):
        return {name: [*cells, *cells] for name, cells in X.items()}
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return nw.concat([frame, frame]).to_native()  # type: ignore[type-var]
    return take_rows(X, np.zeros(2, np.int64))


def read_column(cells: Any, place: str) -> Column:
    series = nw.from_native(cells, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series, place)
    array = np.asarray(cells) if hasattr(cells, "__array__") else np.fromiter(cells, object)
    array = np.fromiter(array, object, len(array)) if array.ndim > 1 else array
    return column_of(array, np.ones(len(array), bool), place)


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


def _from_mapping(cells: Mapping[Any, Any], name: str) -> Table:
    columns = []
    for key, own in cells.items():
        if isinstance(own, str | bytes | Mapping) or not np.iterable(own):
            raise TypeError(
                f"{name}[{key!r}] is a {type(own).__name__}, where a dict needs a list for each "
                f"column. For one record, pass [{name}]."
            )
        columns.append(replace(read_column(own, f"column {key!r} of {name}"), name=key))
    if len(lengths := {len(column.present) for column in columns}) > 1:
        raise ValueError(
            f"The columns of {name} have from {min(lengths)} to {max(lengths)} cells. "
            "Give each one cell a row, with None for a gap."
        )
    return Table(columns, (max(lengths, default=0), len(columns)), FLOAT64)


def _is_half(series: nw.Series[Any]) -> bool:
    return str(getattr(series.to_native(), "dtype", "")).lower() == "float16"


def _from_series(series: nw.Series[Any], place: str) -> Column:
    if series.dtype == nw.Struct:
        raise TypeError(f"The cells in {place} are {series.dtype}. Give each part its own column.")
    if series.dtype == nw.String and (strings := _strings(series, place)):
        return strings
    # Without its nulls, a column of integers or booleans keeps its type.
    present = ~series.is_null().to_numpy()
    values = (series if present.all() else series.drop_nulls()).to_numpy()
    if series.dtype.is_nested():
        return Column(np.fromiter(values, object, len(values)), present, False, place, series.name)
    spread = np.zeros(len(present), values.dtype)
    spread[present] = values
    column = column_of(spread, present, place)
    numeric = column.numeric and series.dtype not in (nw.Categorical, nw.Enum)
    return Column(column.values, column.present, numeric, place, series.name)


def _strings(series: nw.Series[Any], place: str) -> Column | None:
    """None if some are not. Equal ones share an object, which saves most of the memory."""
    if is_instance(native := series.to_native(), "pandas", "Series") and native.dtype != object:
        codes, values = native.factorize()  # several times as fast as a dict
        values = values.to_numpy(object)
    elif set(map(type, listed := series.drop_nulls().to_list())) <= {str}:
        codes = np.full(len(series), -1)
        listed, codes[~series.is_null().to_numpy()] = distinct(listed)
        values = np.fromiter(listed, object, len(listed))
    else:
        return None
    column = Column(values[codes[codes >= 0]], codes >= 0, False, place, series.name)
    column.kept[Cells] = Cells(values, codes.astype(np.int32), place)
    return column
