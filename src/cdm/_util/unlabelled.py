"""Leaving out the rows whose label is -1, for whatever learns from labels alone."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cdm._util.labels import as_labels, check_labels, unlabelled_rows
from cdm._util.types import Indices, Labels, Rows
from cdm._util.validation import count_rows, is_sparse, take_rows
from cdm._util.warn import warnings_held

_P = ParamSpec("_P")
_T = TypeVar("_T")


def labelled_rows(X: Rows, y: Labels) -> Indices | None:
    """The positions of the rows that have a label; None if all have, or if ``y`` is at fault."""
    try:
        with warnings_held():  # Whoever reads the labels next reports on them.
            labels = as_labels(y, "y")
    except (TypeError, ValueError):
        return None
    if not (unlabelled := unlabelled_rows(labels)).any() or len(labels) != count_rows(X):
        return None
    return np.flatnonzero(~unlabelled)


def only(kept: Indices, X: Rows, y: Labels) -> tuple[Rows, Labels]:
    if not len(kept):
        raise ValueError("Every label in y is -1, which means unlabelled. Label some of the rows.")
    return take_rows(X.tocsr() if is_sparse(X) else X, kept), as_labels(y, "y")[kept]


def on_labelled_rows(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For a function of ``X``, ``y`` and perhaps ``batch``. ``suspects_`` still counts all rows."""
    signature = inspect.signature(function)

    @wraps(function)
    def wrapped(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
        call = signature.bind(*arguments, **keywords)
        given: dict[str, Any] = call.arguments
        X, y = given["X"], given.get("y")
        if (kept := labelled_rows(X, y)) is None:
            return function(*arguments, **keywords)
        if not len(kept) and signature.parameters["y"].default is None:
            given["y"] = None
            return function(*call.args, **call.kwargs)
        given["X"], given["y"] = only(kept, X, y)
        if given.get("batch") is not None:
            given["batch"] = check_labels(given["batch"], count_rows(X), "batch")[kept]
        try:
            result = function(*call.args, **call.kwargs)
        except ValueError as error:
            error.add_note("The rows whose label is -1 were left out, and are not counted.")
            raise
        if hasattr(result, "suspects_"):
            result.suspects_ = kept[result.suspects_]
        return result

    return wrapped
