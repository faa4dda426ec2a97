"""Checks of arguments. Every error names the argument, the cause and the remedy."""

import math
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import _num_samples, check_array, validate_data

from cdm._util.types import FLOAT32, FLOAT64, Array, Doubles, FloatType, Indices, Labels, Rows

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


def _to_matrix(X: Rows, name: str) -> Array:
    if sparse.issparse(X):
        raise TypeError(f"{name} is sparse, but this needs dense data. Use {name}.toarray().")
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values. Impute them or drop their rows.")
    try:
        array = check_array(
            np.asarray(X) if isinstance(X, np.ndarray) else X,
            ensure_all_finite=False,
            ensure_2d=False,
            allow_nd=True,
            ensure_min_samples=0,
            ensure_min_features=0,
        )
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a table of real numbers, one row an item: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {array.dtype}. Convert it to real numbers.")
    if array.ndim != 2:
        remedy = "1, -1) if it is one row" if array.ndim < 2 else f"len({name}), -1)"
        reshaped = name if isinstance(X, np.ndarray) else f"np.asarray({name})"
        raise ValueError(
            f"{name} must be 2-D, one row an item, but has shape {array.shape}. "
            f"Reshape your data with {reshaped}.reshape({remedy}."
        )
    return np.asarray(array)


def finite_array(values: Any, name: str) -> Doubles:
    """A float64 copy of a parameter of any shape."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a regular array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity. Pass finite values.")
    return array


def record_columns(estimator: Any, X: Rows, n_columns: int) -> None:
    """Note the number and names of the columns. Call it once a fit can no longer fail."""
    validate_data(estimator, X, reset=True, skip_check_array=True, ensure_2d=False)
    estimator.n_features_in_ = n_columns


def check_column_names(estimator: Any, X: Rows, name: str) -> None:
    if type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_"):
        return
    try:
        validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
    except ValueError as error:
        raise ValueError(f"{name} has other columns than the training rows. {error}") from None


def check_column_count(estimator: Any, n_columns: int, name: str) -> None:
    if n_columns != estimator.n_features_in_:
        raise ValueError(
            f"{name} has {n_columns} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input. Pass the columns it was fitted on."
        )


def check_scoring_matrix(estimator: Any, X: Rows, name: str) -> Array:
    """`check_matrix`, with the columns that the estimator was fitted on."""
    check_column_names(estimator, X, name)
    rows = check_matrix(X, name)
    check_column_count(estimator, rows.shape[1], name)
    return rows


def check_training_shape(shape: tuple[int, ...], least_rows: int = 2) -> None:
    for count, unit, least in [(shape[0], "sample", least_rows), (shape[1], "feature", 1)]:
        if count < least:
            raise ValueError(
                f"X has {count} {unit}(s) (shape={shape}) while a minimum of {least} is required. "
                "Pass one row an item, from several classes."
            )


def count_rows(X: Rows) -> int:
    """The length of training rows of any kind, before a measure has checked them."""
    try:
        n_rows = int(_num_samples(X))
    except TypeError:
        raise TypeError(f"X must be a table or a list, one row an item, not {X!r}.") from None
    if not n_rows:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required. Pass some rows.")
    return n_rows


def answer_dtype(rows: Rows) -> FloatType:
    """float32 for float32 and float16 rows, in either byte order; otherwise float64."""
    dtype = getattr(rows, "dtype", FLOAT64)
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize <= 4 else FLOAT64


def as_labels(labels: Labels, name: str) -> Array:
    """A 1-D array of labels, none missing, in which 1 and "1" stay different."""
    if labels is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    if sparse.issparse(labels):
        raise TypeError(f"{name} is sparse. Pass one label a row, as a dense array.")
    try:
        array = np.asarray(labels)
    except ValueError:
        raise ValueError(f"{name} is ragged. Pass one string or number a row.") from None
    if isinstance(labels, list | tuple) and array.dtype.kind in "USf":
        # NumPy turns numbers into text, rounds large integers, drops trailing zero bytes and
        # garbles enumerations, any of which can make one label of two.
        objects = np.array(labels, dtype=object)
        if array.tolist() != objects.tolist():
            array = objects
    if array.ndim == 2 and array.shape[1] == 1:
        warnings.warn(
            f"A column-vector {name} was passed when a 1d array was expected. Use {name}.ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be a 1d array, one label a row, not of shape {array.shape}.")
    missing = missing_labels(array)
    if missing.any():
        raise ValueError(
            f"{name} is missing (None or NaN) at row {missing.argmax()}. Label that row or drop it."
        )
    return array


def missing_labels(labels: Array) -> Array:
    """Where an array holds None, NaN, NaT or pandas' NA."""
    if labels.dtype.kind == "T":
        labels = labels.astype(object)
    if labels.dtype.kind != "O":
        return np.asarray(labels != labels)
    # Some builds of Python set the invalid flag when they compare a NaN.
    with np.errstate(invalid="ignore"):
        return np.asarray(np.frompyfunc(_is_missing, 1, 1)(labels), dtype=bool)


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except (TypeError, ValueError):
        return True


def check_labels(labels: Labels, n_rows: int, name: str = "y") -> Array:
    array = as_labels(labels, name)
    if len(array) != n_rows:
        raise ValueError(
            f"{name} has {len(array)} labels for {n_rows} rows: inconsistent numbers of samples. "
            "Pass one label a row."
        )
    return array


def comparable_labels(labels: Array, others: Array) -> Array:
    """``labels`` in a type that can be stored with ``others`` without 1 turning into "1"."""
    return labels if labels.dtype.kind == others.dtype.kind else labels.astype(object)


def joined_labels(first: Array, second: Array) -> Array:
    return np.concatenate([first, comparable_labels(second, first)])


def by_first_appearance(labels: Array, name: str = "y") -> tuple[Array, Indices]:
    """The distinct labels in order of first appearance, and each row's position among them."""
    if labels.dtype.kind in "OT":
        positions: dict[Any, int] = {}
        try:
            codes = np.array([positions.setdefault(x, len(positions)) for x in labels], np.int64)
        except TypeError as error:
            raise TypeError(f"{name} must hold strings or numbers: {error}.") from None
        return labels[np.unique(codes, return_index=True)[1]], codes
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return labels[first[order]], np.argsort(order)[inverse]


def class_codes(y: Labels, n_rows: int, name: str = "y") -> tuple[Array, Indices]:
    """The classes, sorted if they can be, and each row's position among them."""
    classes, codes = by_first_appearance(check_labels(y, n_rows, name), name)
    try:
        order = np.argsort(classes)
    except TypeError:
        return classes, codes
    return classes[order], np.argsort(order)[codes]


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
                f"{('queries', 'entries')[side]}. Number them from 0."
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
