"""Handing rows to the user's own functions and estimators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdm._measures.tasks.checks import as_outputs
from cdm._util.columns import Columns
from cdm._util.types import Array, FloatType, Indices, Rows
from cdm._util.validation import answer_dtype, as_numbers, check_matrix, is_sparse, take_rows


@dataclass(frozen=True)
class _FrameRows:
    """A frame that is indexed by row, as checked rows must be. pandas would look for columns."""

    frame: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.frame.shape)

    def __getitem__(self, which: slice | Indices) -> "_FrameRows":
        return _FrameRows(self.frame.iloc[which])


def _as_given(rows: Rows) -> Rows:
    return rows.frame if isinstance(rows, _FrameRows) else rows


def task_rows(X: Rows, name: str, *, finite: bool) -> Rows:
    """Rows with a shape, that can be sliced. Frames, text and objects stay as they are.

    ``finite`` refuses NaN in a table of numbers. An estimator can be left to judge for itself.
    """
    if is_sparse(X := as_numbers(X, name, ragged=True)):
        return X.tocsr()
    if hasattr(X, "columns") and hasattr(X, "shape"):
        if finite and np.asarray(X[:1]).dtype.kind == "f":
            check_matrix(X, name)
        return X
    if np.ma.isMaskedArray(X):
        X = as_outputs(X, name)
    try:
        rows = as_outputs(X, name)
    except ValueError:  # Sequences of different lengths.
        return np.fromiter(X, object, len(X))
    numeric = rows.dtype.kind in "biuf"
    if rows.ndim == 0:
        raise TypeError(f"{name} must hold one row an item. Put a single item in a list.")
    if numeric and (len(rows) if rows.ndim == 1 else finite):
        check_matrix(rows if rows.ndim < 3 else rows.reshape(len(rows), rows[:1].size), name)
    return rows


def fitted_task_rows(columns: Columns, X: Rows, name: str, *, finite: bool) -> Rows:
    """`task_rows`, with the columns that the measure was fitted on, if it knows any."""
    columns.check_names(X, name)
    rows = task_rows(X, name, finite=finite)
    if len(rows.shape) > 1:
        columns.check_count(rows.shape[1], name)
    return _FrameRows(rows) if hasattr(rows, "iloc") else rows


def task_dtype(rows: Rows) -> FloatType:
    rows = _as_given(rows)
    return answer_dtype(np.asarray(rows[:1]) if hasattr(rows, "columns") else rows)


def _exact_numbers(rows: Rows, frames: bool) -> Array | None:
    """An array of numbers that tells the rows apart, if there is one."""
    if isinstance(rows, np.ndarray):
        return rows if rows.dtype.kind in "biuf" else None
    if not (frames and hasattr(rows, "columns")):
        return None
    table = _exact_numbers(np.asarray(rows), frames)
    # Beside a column of floats, large integers are rounded.
    rounded = table is not None and table.dtype == np.float64 and (np.abs(table) >= 2**53).any()
    return None if rounded else table


def once_a_row(rows: Rows, *, frames: bool) -> Callable[[Callable[[Rows], Any], str], Array]:
    """A way to apply a function that gives it each distinct row of numbers once.

    BLAS rounds a row by its place in the batch, which would stop identical rows from tying.
    ``frames`` says that a frame's values are all that is read of it, and not its index.
    """
    rows = _as_given(rows)
    distinct, inverse = rows, None
    table = _exact_numbers(rows, frames)
    if table is not None and table.size:
        flat = np.ascontiguousarray(table).reshape(len(table), -1)
        keys = flat.view(np.dtype((np.void, flat[0].nbytes))).ravel()
        _, first, positions = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) < len(keys):
            distinct, inverse = take_rows(rows, first), positions

    def apply(function: Callable[[Rows], Any], name: str) -> Array:
        output = as_outputs(function(distinct), name)
        if output.ndim not in (1, 2) or len(output) != distinct.shape[0]:
            raise ValueError(
                f"{name} has shape {output.shape} for {distinct.shape[0]} rows. A task must give "
                "each row one label, one value or one vector of probabilities: split a model "
                "with several outputs into one task an output."
            )
        return output if inverse is None else output[inverse]

    return apply
