"""The cosine of sparse rows, and of the TF-IDF of strings."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.sparse import SparseScores
from cdm._measures.cosine.cells import as_text, distinct
from cdm._measures.cosine.tokens import WIDTH, Tokens, whole_values
from cdm._tables.reading import is_table, read_table
from cdm._util.columns import Columns
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Rows
from cdm._util.validation import check_matrix, is_sparse, not_finite

# Added to every count. The duplicates in training then make their own tokens seem little commoner
# than those of new rows.
_IMAGINED_ROWS = 3
_MOST_ROWS_COUNTED = 50_000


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
        return Items({"vector": _scaled(rows.astype(np.float64), 1.0).astype(dtype)})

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


def _scaled(vectors: Any, lengths: Doubles | float) -> Any:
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


@dataclass(frozen=True)
class Rarity:
    """How rare each hash is, from 0 for one that is in every row to 1 for one never seen."""

    hashes: Array
    counts: Array
    n_rows: int

    @classmethod
    def of(cls, hashes: Array, n_rows: int) -> Self:
        seen, counts = np.unique(hashes, return_counts=True)
        return cls(seen.astype(np.int32), counts.astype(np.int32), n_rows)

    @cached_property
    def _values(self) -> Array:
        logs = np.log(
            (self.n_rows + _IMAGINED_ROWS + 1) / (np.append(self.counts, 0) + _IMAGINED_ROWS)
        )
        return np.asarray(logs / logs[-1], np.float32)

    def __call__(self, hashes: Array) -> Array:
        if 16 * len(hashes) > WIDTH:
            table = np.ones(WIDTH, np.float32)
            table[self.hashes] = self._values[:-1]
            return np.asarray(table[hashes])
        places = np.searchsorted(self.hashes, hashes)
        return np.asarray(
            self._values[np.where(np.append(self.hashes, -1)[places] == hashes, places, -1)]
        )


class TextScorer(Scorer):
    """Its rows are strings, or the rows of a table with their cells joined."""

    tokens: Tokens
    of_tokens: Rarity
    of_values: Rarity | None = None
    """For a field. Two cells that agree then score the rarity of their value, and not 1."""

    @classmethod
    def learnt(
        cls, cells: Array, tokens: Tokens, columns: Columns, *, as_field: bool = False
    ) -> Self:
        if len(cells) > _MOST_ROWS_COUNTED:
            cells = cells[np.random.default_rng(0).choice(len(cells), _MOST_ROWS_COUNTED, False)]
        values, codes = distinct(cells)
        of_tokens = Rarity.of((counts := tokens.counts(values))[codes].indices, len(cells))
        of_values = Rarity.of(whole_values(counts)[codes], len(cells)) if as_field else None
        return cls(tokens, of_tokens, of_values, columns=columns)

    def check(self, X: Rows, name: str) -> Array:
        if is_table(X) and self.columns.count:
            self.columns.check_names(X, name)
            self.columns.check_count(np.shape(X)[1], name)
        return text_rows(X, name)

    def dtype(self, rows: Rows) -> FloatType:
        return FLOAT64

    def keys(self, rows: Rows) -> Doubles:
        return text_keys(rows)

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        values, codes = distinct(rows)
        vectors = self.tokens.counts(values)
        lengths = np.sqrt(self.of_values(whole_values(vectors))) if self.of_values else 1.0
        vectors.data = (1 + np.log(vectors.data)) * self.of_tokens(vectors.indices)
        vectors = _scaled(vectors, lengths)
        return Items({"vector": vectors if len(values) == len(codes) else vectors[codes]})

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return SparseScores(queries, entries, dtype)


def holds_strings(X: Rows) -> bool:
    """Whether it is a list, a series or a 1-D array with a string in it."""
    if isinstance(X, str | bytes):
        return True
    if is_sparse(X) or is_table(X) or not np.iterable(X):
        return False
    cells = np.asarray(X) if hasattr(X, "__array__") else X
    return any(isinstance(cell, str | bytes) for cell in cells)


def text_keys(rows: Array) -> Doubles:
    return np.array([zlib.crc32(row.encode(errors="replace")) for row in rows], np.float64)


def text_rows(X: Rows, name: str) -> Array:
    if isinstance(X, str | bytes) or not np.iterable(X) or is_sparse(X):
        raise TypeError(
            f"{name} must be a list of strings or a table, not a {type(X).__name__}. "
            f"For one string, pass [{name}]."
        )
    if not is_table(X):
        cells = np.asarray(X) if hasattr(X, "__array__") else np.fromiter(X, object)
        return as_text(cells, name)
    columns = [as_text(column.cells(), column.place) for column in read_table(X, name).columns]
    return np.array(list(map(str.strip, map(" ".join, zip(*columns, strict=True)))), object)
