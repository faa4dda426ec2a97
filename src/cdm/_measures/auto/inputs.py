"""Telling what kind of rows and labels were given."""

from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
import scipy

from cdm._measures.auto.kinds import kind_of
from cdm._measures.cosine.cells import as_text
from cdm._measures.cosine.sparse_scorer import holds_strings, text_rows
from cdm._tables.reading import is_table
from cdm._util.labels import class_codes
from cdm._util.types import Indices, Labels, Mask, Rows
from cdm._util.validation import check_matrix, count_rows, is_sparse, missing_values


def holds_numbers(X: Rows) -> bool:
    """As against a table of records. A frame is that if it has gaps or an identifier."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return all(map(_is_a_measurement, frame.iter_columns()))
    if not is_table(X):
        return True
    cells = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    return cells.dtype.kind not in "OUT" or not any(isinstance(cell, str) for cell in cells.flat)


def _is_a_measurement(column: "nw.Series[Any]") -> bool:
    if (
        str(column.to_native().dtype if hasattr(column.to_native(), "dtype") else "").lower()
        == "float16"
    ):
        return True
    if not (column.dtype.is_numeric() or column.dtype == nw.Boolean) or column.null_count():
        return False
    values = column.to_numpy()
    if values.dtype.kind not in "iu" or len(np.unique(values)) < len(values):
        return not missing_values(values).any()
    return kind_of(column.name, as_text(values, "X"), len(values)) != "identifier"


def label_codes(y: Labels, n_rows: int, unlabelled: Any) -> tuple[Indices | None, Mask]:
    """Codes in which each unlabelled row is a class of its own, and which rows have a label."""
    if y is None:
        return None, np.zeros(n_rows, bool)
    cells = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if cells.shape != (n_rows,):
        return class_codes(y, n_rows)[1], np.ones(n_rows, bool)
    labelled = ~missing_values(cells)
    if unlabelled is not None:
        labelled[labelled] = np.array(
            [cell != unlabelled for cell in cells[labelled].tolist()], bool
        )
    if not labelled.any():
        return None, labelled
    codes = np.empty(n_rows, np.int64)
    codes[labelled] = class_codes(cells[labelled], int(labelled.sum()))[1]
    codes[~labelled] = codes[labelled].max() + 1 + np.arange(n_rows - labelled.sum())
    return codes, labelled


def joined(A: Rows, B: Rows) -> Rows:
    """The rows of one, and then of the other."""
    if (
        count_rows(A) != count_rows(B)
        or getattr(A, "shape", ())[1:] != getattr(B, "shape", getattr(A, "shape", ()))[1:]
    ):
        raise ValueError("A and B must have one row each for every pair, with the same columns.")
    frames = [nw.from_native(own, eager_only=True, pass_through=True) for own in (A, B)]
    if all(isinstance(frame, nw.DataFrame) for frame in frames):
        if frames[0].columns != frames[1].columns:
            raise ValueError("B has other columns than A. Pass the same ones, in the same order.")
        differing = [
            name for name, kind in frames[0].schema.items() if frames[1].schema[name] != kind
        ]
        numeric = [name for name in differing if all(f.schema[name].is_numeric() for f in frames)]
        # A gap on one side turns whole numbers into floats there, and a column of gaps has no type.
        casts = [
            nw.col(name).cast(nw.Float64 if name in numeric else nw.String) for name in differing
        ]
        return nw.concat(
            [frame.with_columns(*casts) if casts else frame for frame in frames]
        ).to_native()
    if is_sparse(A):
        return scipy.sparse.vstack([A, B], format="csr")
    if holds_strings(A):
        return np.concatenate([text_rows(A, "A"), text_rows(B, "B")])
    if holds_numbers(A):
        return np.concatenate([check_matrix(A, "A"), check_matrix(B, "B")])
    return np.concatenate([np.array(A, object), np.array(B, object)])


def row_identities(X: Rows) -> list[Any]:
    """Something to hash for each row, which equal rows share."""
    if is_sparse(X):
        return [tuple(X.indices[a:b]) + tuple(X.data[a:b]) for a, b in pairwise(X.indptr)]
    cells = np.asarray(X)
    if cells.dtype.kind != "O":
        return [row.tobytes() for row in cells]
    return [repr([np.asarray(cell).tolist() for cell in np.atleast_1d(row)]) for row in cells]
