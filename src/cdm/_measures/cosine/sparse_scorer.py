"""The cosine of sparse rows."""

from typing import Any

import numpy as np
import scipy

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.sparse import SparseScores
from cdm._util.types import FLOAT64, Doubles, FloatType, Rows
from cdm._util.validation import check_matrix, is_sparse, not_finite


class SparseCosineScorer(Scorer):
    def check(self, X: Rows, name: str) -> Rows:
        self.columns.check_names(X, name)
        rows = sparse_rows(X, name)
        self.columns.check_count(rows.shape[1], name)
        return rows

    def keys(self, rows: Rows) -> Doubles:
        weighted = rows.astype(np.float64)
        weighted.data = np.arcsinh(weighted.data) * np.sin(weighted.indices + 1.0)
        return np.asarray(weighted.sum(axis=1))

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return Items({"vector": scaled(rows.astype(np.float64), 1.0).astype(dtype)})

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return SparseScores(queries, entries, dtype)


def sparse_rows(X: Rows, name: str) -> Any:
    """A CSR array of finite real numbers, in canonical form."""
    if not is_sparse(X):
        dense = check_matrix(X, name)
        return scipy.sparse.csr_array(
            dense.astype(np.promote_types(dense.dtype.newbyteorder("="), "f4"))
        )
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be 2-D and real, not {X.dtype} of shape {X.shape}.")
    rows = scipy.sparse.csr_array(X)
    if not rows.has_canonical_format:
        (rows := rows.copy()).sum_duplicates()
    if not (finite := np.isfinite(rows.data)).all():
        place = int(finite.argmin())
        row = int(np.searchsorted(rows.indptr, place, "right")) - 1
        raise not_finite(name, rows.data[place], row, rows.indices[place])
    return rows


def scaled(vectors: Any, lengths: Doubles | float) -> Any:
    """In place, to these lengths. An empty row stays so."""
    counts = np.diff(vectors.indptr)
    starts, counts = vectors.indptr[:-1][counts > 0], counts[counts > 0]
    if vectors.dtype == FLOAT64:  # So that no square overflows.
        vectors.data /= np.maximum(
            np.maximum.reduceat(np.abs(vectors.data), starts), 1e-300
        ).repeat(counts)
    own = np.sqrt(np.add.reduceat(np.square(vectors.data), starts))
    wanted = np.broadcast_to(lengths, vectors.shape[:1])[np.diff(vectors.indptr) > 0]
    vectors.data *= (wanted / np.maximum(own, 1e-30)).astype(vectors.dtype).repeat(counts)
    return vectors
