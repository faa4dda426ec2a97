"""Labels of any type: their checks, and their codes."""

from numbers import Real
from typing import Any

import numpy as np

from cdm._util.types import Array, Indices, Labels, Mask
from cdm._util.validation import is_sparse, missing_values
from cdm._util.warn import warn


def as_labels(labels: Labels, name: str) -> Array:
    """A 1-D array of labels, none missing, in which 1 and "1" stay different."""
    if labels is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    if is_sparse(labels):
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
        warn(
            f"A column-vector {name} was passed when a 1d array was expected. Use {name}.ravel().",
            "DataConversionWarning",
        )
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be a 1d array, one label a row, not of shape {array.shape}.")
    missing = missing_values(array)
    if missing.any():
        raise ValueError(
            f"{name} is missing (None or NaN) at row {missing.argmax()}. Label that row or drop it."
        )
    return array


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


def as_objects(labels: Array) -> Array:
    """A copy that can also hold None. ``astype`` would turn nanosecond times into integers."""
    if labels.dtype.kind in "mM":
        return np.fromiter(labels, object, len(labels))
    return labels.astype(object)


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


def are_minus_one(labels: Array) -> Mask:
    return np.asarray(labels == -1) if labels.dtype.kind in "ifO" else np.zeros(len(labels), bool)


def unlabelled_rows(labels: Array) -> Mask:
    """Where -1 means "no label", as it does in scikit-learn.

    It is a class like any other beside further negative numbers, or when the only other label is 1.
    """
    if not (marked := are_minus_one(labels)).any():
        return marked
    others = set(labels[~marked].tolist())
    is_a_class = others == {1} or any(isinstance(label, Real) and label < 0 for label in others)
    return np.zeros_like(marked) if is_a_class else marked


def match_share(codes: Indices) -> float | None:
    """The share of matches among all pairs of rows; None unless both kinds of pair occur."""
    return match_share_of_sizes(np.bincount(codes))


def match_share_of_sizes(sizes: Indices) -> float | None:
    n_matches, n_pairs = sizes @ (sizes - 1.0), sizes.sum() * (sizes.sum() - 1.0)
    return float(n_matches / n_pairs) if 0 < n_matches < n_pairs else None


def check_discrete(classes: Array) -> None:
    if classes.dtype.kind == "f" and (~np.isfinite(classes) | (classes != classes.round())).any():
        raise ValueError("Unknown label type: y is continuous. Pass class labels.")


def accuracy(y: Labels, predicted: Array, sample_weight: Any) -> float:
    """Unlike scikit-learn's, it takes labels that cannot be sorted together."""
    return float(np.average(predicted == check_labels(y, len(predicted)), weights=sample_weight))
