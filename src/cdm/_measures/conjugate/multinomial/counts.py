"""Counts, dense or sparse, as checked CSR arrays."""

from typing import Any

import numpy as np
from scipy import sparse

from cdm._engine.items import sum_by_owner
from cdm._measures.conjugate.numerics import LARGEST
from cdm._util.types import FLOAT64, Indices, Rows
from cdm._util.validation import check_matrix, is_instance, not_finite


def check_counts(X: Rows, name: str) -> Rows:
    if is_instance(X, "pandas", "DataFrame") and len(X.columns) and hasattr(X, "sparse"):
        X = _frame_as_sparse(X)
    rows = _check_sparse(X, name) if sparse.issparse(X) else check_matrix(X, name)
    values = rows if isinstance(rows, np.ndarray) else rows.data
    if values.size and not 0 <= float(values.min()) <= float(values.max()) <= LARGEST:
        raise _bad_count(sparse.coo_array(as_counts(rows)), name)
    return rows


def as_counts(rows: Rows) -> Any:
    """Checked rows as a new float64 CSR array, with sorted indices and no stored zeros."""
    if not isinstance(rows, np.ndarray):
        counts = rows.astype(FLOAT64)
        counts.eliminate_zeros()
        return counts
    # SciPy takes neither float16 nor the other byte order.
    where = np.nonzero(rows)
    return sparse.csr_array((rows[where].astype(FLOAT64), where), shape=rows.shape)


def summed(counts: Any, owners: Indices, n_owners: int) -> Any:
    # SciPy's product takes memory for every column, so it is given only those in use.
    used, words = np.unique(counts.indices, return_inverse=True)
    narrow = sparse.csr_array((counts.data, words, counts.indptr), (len(owners), len(used)))
    sums = sum_by_owner(narrow, owners, n_owners, np.ones(len(owners)))
    # A row that was taken back out may leave rounding errors.
    sums.data[sums.data < 1e-12 * np.abs(counts.data).max(initial=0) * (counts.data < 0).any()] = 0
    sums.eliminate_zeros()
    sums.sort_indices()
    shape = n_owners, counts.shape[1]
    return sparse.csr_array((sums.data, used[sums.indices], sums.indptr), shape)


def _frame_as_sparse(frame: Any) -> Any:
    """pandas drops whatever fills the gaps, which only for zeros is harmless."""
    if all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return frame.sparse.to_coo()
    return frame.sparse.to_dense()


def _check_sparse(X: Any, name: str) -> Any:
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, one row an item, but has shape {X.shape}. "
            f"Reshape your data with {name}.reshape(1, -1) if it is one row."
        )
    if X.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {X.dtype}. Convert it to real numbers.")
    if X.dtype.kind != "f" and not (X.format == "csr" and X.has_canonical_format):
        # Adding up duplicates could wrap a small integer type.
        X = type(X)(X, dtype=FLOAT64)
    rows = sparse.csr_array(X)
    try:
        rows.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is a damaged sparse array: {error}. Build it again.") from None
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _bad_count(counts: Any, name: str) -> ValueError:
    first = np.argmin((counts.data >= 0) & (counts.data <= LARGEST))
    value, row, column = counts.data[first], counts.row[first], counts.col[first]
    if not np.isfinite(value):
        return not_finite(name, value, row, column)
    cause = "Negative values in data" if value < 0 else f"Values above {LARGEST}"
    return ValueError(
        f"{cause} cannot be counts: {name} has {value} at row {row}, column {column}. "
        "Pass counts; for a HashingVectorizer, set alternate_sign=False and norm=None."
    )
