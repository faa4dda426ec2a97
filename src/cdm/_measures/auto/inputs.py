"""Telling what kind of rows and labels were given."""

from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
import scipy

from cdm._tables.cells import Cells, sample_of
from cdm._tables.kinds import are_codes, numbers_the_rows
from cdm._tables.reading import Table, holds_strings, is_table, read_table
from cdm._util.types import Rows
from cdm._util.validation import check_matrix, count_rows, holds_vectors, is_sparse

# More columns of whole numbers than this are counts or pixels, whatever their size.
_MOST_COLUMNS_OF_CODES = 50


def read_once(X: Rows) -> Rows:
    """A frame of records as a table, which keeps what is made of it; other rows as they are."""
    if not isinstance(nw.from_native(X, pass_through=True), nw.DataFrame):
        return X
    return table if _are_records(table := read_table(X, "X")) else X


def holds_records(X: Rows) -> bool:
    """Whether it is strings or a table of records, as against vectors.

    A table of numbers alone is records if it has gaps or row numbers, or is mostly whole numbers
    of which some are codes. An array of numbers never is.
    """
    if isinstance(X, Table):
        return True
    if is_sparse(X) or not is_table(X):
        return holds_strings(X)
    if isinstance(X, np.ndarray | list | tuple) and not (len(X) and isinstance(X[0], dict)):
        cells = np.array(X, object) if isinstance(X, list | tuple) else X
        return cells.dtype.kind in "OUST" and any(
            isinstance(own, str | bytes) for own in cells.flat
        )
    if not (isinstance(X, dict | list | tuple) or nw.from_native(X, pass_through=True) is not X):
        return False
    if isinstance(X, dict | list | tuple) or not hasattr(X, "shape"):
        return True
    return _are_records(read_table(X, "X"))


def _are_records(table: Table) -> bool:
    columns = table.columns
    if len(columns) == 1 and columns[0].present.all() and holds_vectors(columns[0].values):
        return False
    if not all(own.present.all() and (own.numeric or own.values.dtype == bool) for own in columns):
        return True
    if any(own.values.dtype.kind in "MmO" for own in columns):
        return True
    whole = [own for own in columns if own.integers]
    if len(whole) > _MOST_COLUMNS_OF_CODES:
        return False
    for cells in map(Cells.of, whole):
        sample = sample_of(cells)
        if numbers_the_rows(cells, sample):
            return True
        numbers = np.array(sample, np.float64)
        if (
            2 * len(whole) >= len(columns)
            and len(sample)
            and np.median(numbers) >= 1e4
            and are_codes(sample, numbers)
        ):
            return True
    return False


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
        if frames[0].schema != frames[1].schema:
            frames = [frame.select(nw.all().cast(nw.Float64)) for frame in frames]
        return nw.concat(frames).to_native()
    if is_sparse(A):
        return scipy.sparse.vstack([A, B], format="csr")
    return np.concatenate([check_matrix(A, "A"), check_matrix(B, "B")])


def row_identities(X: Rows) -> list[Any]:
    """Something to hash for each row, which equal rows share."""
    if is_sparse(X):
        return [tuple(X.indices[a:b]) + tuple(X.data[a:b]) for a, b in pairwise(X.indptr)]
    return [row.tobytes() for row in check_matrix(X, "X")]
