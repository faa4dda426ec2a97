"""Checks of arguments. Every error names the argument, the cause and the remedy."""

import math
import sys
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, FloatType, Indices, Rows

_BLOCK_VALUES = 2**20


def check_matrix(X: Rows, name: str, first_row: int = 0) -> Array:
    """A 2-D array of finite real numbers. Arrays keep their type and layout, uncopied."""
    if not (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"):
        X = _to_matrix(X, name)
    if X.dtype.kind == "f":
        step = max(_BLOCK_VALUES // max(X.shape[1], 1), 1)
        for start in range(0, len(X), step):
            finite = np.isfinite(X[start : start + step])
            if not finite.all():
                row, column = np.argwhere(~finite)[0]
                raise not_finite(name, X[start + row, column], first_row + start + row, column)
    matrix: Array = X
    return matrix


def not_finite(name: str, value: float, row: int, column: int) -> ValueError:
    return ValueError(
        f"{name} has {'NaN' if math.isnan(value) else 'infinity'} at row {row}, column {column}. "
        "Impute or drop the rows that are not finite."
    )


def is_instance(value: Any, module: str, name: str) -> bool:
    """``isinstance`` without the import: nothing is of a class that was never imported."""
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def is_nothing(X: Rows) -> bool:
    """Whether it is ``[]``, which stands for no rows of any kind."""
    if isinstance(X, list | tuple):
        return not X
    return not is_lazy(X) and getattr(X, "shape", None) == (0,)


def is_lazy(X: Rows) -> bool:
    """Whether it is a Dask collection, whose length may not be known yet."""
    return hasattr(type(X), "__dask_graph__")


def in_memory(X: Rows) -> Rows:
    return X.compute() if is_lazy(X) else X


def is_sparse(X: Rows) -> bool:
    return any(is_instance(X, "scipy.sparse", name) for name in ("sparray", "spmatrix"))


def missing_values(values: Array) -> Array:
    """Where an array holds None, NaN, NaT or pandas' NA."""
    if values.dtype.kind == "T":
        values = values.astype(object)
    if values.dtype.kind != "O":
        return np.asarray(values != values)
    # Some builds of Python set the invalid flag when they compare a NaN.
    with np.errstate(invalid="ignore"):
        return np.asarray(np.frompyfunc(_is_missing, 1, 1)(values), dtype=bool)


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True
    except ValueError:  # A cell that holds an array is wrong, but it is there.
        return False


def holds_vectors(X: Rows) -> bool:
    """Whether it is a column or a list whose cells are 1-D arrays or lists."""
    if isinstance(X, list | tuple):
        return any(isinstance(cell, np.ndarray) or cell is None for cell in X) and any(
            np.ndim(cell) == 1 for cell in X[:100]
        )
    is_arrow = any(is_instance(X, "pyarrow", name) for name in ("Array", "ChunkedArray"))
    if not (is_arrow or (hasattr(X, "__array__") and len(getattr(X, "shape", ())) == 1)):
        return False
    cells = np.asarray(X.iloc[:100] if hasattr(X, "iloc") else X[:100])
    return cells.ndim == 2 or any(isinstance(cell, list | tuple | np.ndarray) for cell in cells)


def as_numbers(X: Rows, name: str, ragged: bool = False) -> Rows:
    """Tensors, small floats and columns of vectors as arrays. Anything else stays as it is.

    If ``ragged``, so does a column of sequences that make no table of numbers.
    """
    X = in_memory(X)
    if is_instance(X, "torch", "Tensor"):
        small = X.is_floating_point() and X.element_size() < 4
        return np.asarray(X.detach().float() if small else X.detach())
    if holds_vectors(X) and not (ragged and isinstance(X, list | tuple)):
        with suppress(*[ValueError] if ragged else []):
            stacked = _stacked(X, name)
            X = X if ragged and stacked.dtype.kind in "OUS" else stacked
    if isinstance(X, np.ndarray) and X.dtype.name.startswith(("bfloat16", "float8")):
        return X.astype(np.float32)
    return X


def _stacked(column: Rows, name: str) -> Rows:
    cells = column if isinstance(column, list | tuple) else np.asarray(column)
    if isinstance(cells, np.ndarray) and cells.ndim == 2:
        return cells
    shapes = [np.shape(cell) for cell in cells]
    usual = Counter(shape for shape in shapes if shape).most_common(1)[0][0]
    for row, shape in enumerate(shapes):
        if shape != usual:
            found = f"has shape {shape}" if shape else f"is {cells[row]!r}"
            raise ValueError(
                f"Row {row} of {name} {found}, where the others are vectors of length {usual[0]}. "
                "Give every row a vector of that length, or drop it."
            )
    return np.stack([np.asarray(cell) for cell in cells])


def _to_matrix(X: Rows, name: str) -> Array:
    X = as_numbers(X, name)
    if getattr(X, "shape", ())[1:] == (1,) and hasattr(X, "columns"):
        column = X.column(0) if hasattr(type(X), "column_names") else X[X.columns[0]]
        X = as_numbers(column, name) if holds_vectors(column) else X
    if is_sparse(X):
        raise TypeError(f"{name} is sparse, but this needs dense data. Use {name}.toarray().")
    if is_instance(X, "numpy.ma", "MaskedArray") and np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values. Impute them or drop their rows.")
    try:
        # NumPy would make objects of a frame that has booleans beside numbers.
        types = list(X.dtypes) if is_instance(X, "pandas", "DataFrame") else []
        plain = types and all(isinstance(t, np.dtype) and t.kind in "biuf" for t in types)
        array = np.asarray(X, np.result_type(*set(types)) if plain else None)
        if array.dtype.kind in "cUS":
            kind = "Complex data" if array.dtype.kind == "c" else "Text"
            raise ValueError(f"{kind} not supported.")
        if array.dtype.kind == "O":
            array = np.where(missing_values(array), np.nan, array).astype(np.float64)
    except (TypeError, ValueError) as error:
        cause = TypeError if isinstance(error, TypeError) else ValueError
        raise cause(f"{name} must be a table of real numbers, one row an item: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {array.dtype}. Convert it to real numbers.")
    if array.ndim != 2:
        remedy = "1, -1) if it is one row" if array.ndim < 2 else f"len({name}), -1)"
        reshaped = name if isinstance(X, np.ndarray) else f"np.asarray({name})"
        raise ValueError(
            f"{name} must be 2-D, one row an item, but has shape {array.shape}. "
            f"Reshape your data with {reshaped}.reshape({remedy}."
        )
    return array


def finite_array(values: Any, name: str) -> Doubles:
    """A float64 copy of a parameter of any shape."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a regular array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity. Pass finite values.")
    return array


def check_training_shape(shape: tuple[int, ...], least_rows: int = 2) -> None:
    for count, unit, least in [(shape[0], "sample", least_rows), (shape[1], "feature", 1)]:
        if count < least:
            raise ValueError(
                f"X has {count} {unit}(s) (shape={shape}) while a minimum of {least} is required. "
                "Pass one row an item, from several classes."
            )


def length(X: Rows) -> int:
    """The number of rows of any kind."""
    shape = None if is_lazy(X) else getattr(X, "shape", None)
    return int(shape[0]) if shape else len(X if hasattr(X, "__len__") else np.asarray(X))


def take_rows(X: Rows, which: slice | Indices) -> Rows:
    """Some rows of an array, a frame or a list, in the same kind of container."""
    if type(X) is np.ndarray:
        return X[which]
    from sklearn.utils import _safe_indexing  # slow to import

    if is_instance(X, "pyarrow", "Array") or is_instance(X, "pyarrow", "ChunkedArray"):
        return X[which] if isinstance(which, slice) else X.take(which)
    return _safe_indexing(in_memory(X), which)


def count_rows(X: Rows) -> int:
    """The length of training rows of any kind, before a measure has checked them."""
    try:
        n_rows = length(X)
    except TypeError:
        raise TypeError(f"X must be a table or a list, one row an item, not {X!r}.") from None
    if not n_rows:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required. Pass some rows.")
    return n_rows


def answer_dtype(rows: Rows) -> FloatType:
    """float32 for float32 and float16 rows, in either byte order; otherwise float64."""
    dtype = getattr(rows, "dtype", FLOAT64)
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize <= 4 else FLOAT64


def check_pairs(pairs: Any, shape: tuple[int, int]) -> Indices:
    try:
        array = np.asarray(pairs)
    except ValueError:
        raise ValueError("pairs is ragged. Pass two row numbers for each pair.") from None
    if array.shape in {(0,), (0, 2)}:
        return np.empty((0, 2), np.int64)
    if array.dtype.kind not in "iu":
        raise TypeError(f"pairs must hold integer row numbers, not {array.dtype}.")
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"pairs must have shape (p, 2), one pair a row, not {array.shape}.")
    if array.min() < 0 or array.max() >= min(shape):
        outside = (array < 0) | (array >= np.array(shape))
        if outside.any():
            row, side = np.argwhere(outside)[0]
            raise ValueError(
                f"pairs[{row}, {side}] is {array[row, side]}, out of range for {shape[side]} "
                f"{('queries', 'entries')[side]}. Each pair is a query and then an entry, "
                "numbered from 0."
            )
    return np.require(array, np.int64, ["C", "A"])


def check_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if math.isnan(value):
        raise ValueError(f"{name} must be a number, not NaN.")
    return float(value)


def check_fraction(value: Any, name: str) -> float:
    if not 0 <= check_number(value, name) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}.")
    return float(value)


def log_odds(prior: Any, name: str = "prior") -> float:
    if not 0 < check_number(prior, name) < 1:
        raise ValueError(f"{name} must be a probability strictly between 0 and 1, not {prior}.")
    return math.log(prior) - math.log1p(-prior)


def check_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def check_option(value: Any, name: str, options: Collection[str | bool]) -> Any:
    """One of some words and booleans, as a plain ``str`` or ``bool``."""
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | bool) or plain not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return plain


def check_seed(random_state: Any) -> int:
    """A seed drawn from a ``random_state`` argument."""
    from sklearn.utils import check_random_state  # slow to import

    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError:
        raise ValueError(
            "random_state must be None, a non-negative integer or a RandomState, "
            f"not {random_state!r}."
        ) from None


def is_auto(setting: Any) -> bool:
    """Safe also for a setting that is an array."""
    return isinstance(setting, str) and setting == "auto"
