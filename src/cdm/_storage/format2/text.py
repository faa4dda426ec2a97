"""The cosine of the TF-IDF of strings, or of a field's cells."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.sparse import SparseScores
from cdm._measures.cosine.sparse_scorer import scaled
from cdm._storage.format2.cells import as_text, cells_of
from cdm._storage.format2.tokens import WIDTH, Tokens, whole_values
from cdm._tables.column import distinct
from cdm._tables.reading import is_table, read_table
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Rows
from cdm._util.validation import is_sparse

_IMAGINED_ROWS = 3  # added to every count


@dataclass(frozen=True)
class Rarity:
    """How rare each hash is, from 0 for one that is in every row to 1 for one never seen."""

    hashes: Array
    counts: Array
    n_rows: int

    @cached_property
    def _values(self) -> Array:
        logs = np.log(
            (self.n_rows + _IMAGINED_ROWS + 1) / (np.append(self.counts, [0]) + _IMAGINED_ROWS)
        )
        return np.asarray(logs / logs[-1], np.float32)

    def __call__(self, hashes: Array) -> Array:
        if 16 * len(hashes) > WIDTH:
            table = np.ones(WIDTH, np.float32)
            table[self.hashes] = self._values[:-1]
            return np.asarray(table[hashes])
        places = np.searchsorted(self.hashes, hashes)
        return np.asarray(
            self._values[np.where(np.append(self.hashes, [-1])[places] == hashes, places, -1)]
        )


class TextScorer(Scorer):
    """Its rows are strings, or the rows of a table with their cells joined."""

    tokens: Tokens
    of_tokens: Rarity
    of_values: Rarity | None = None
    """For a field. Two cells that agree then score the rarity of their value, and not 1."""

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
        vectors = scaled(vectors, lengths)
        return Items({"vector": vectors if len(values) == len(codes) else vectors[codes]})

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return SparseScores(queries, entries, dtype)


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
    columns = [as_text(cells_of(column), column.place) for column in read_table(X, name).columns]
    return np.array(list(map(str.strip, map(" ".join, zip(*columns, strict=True)))), object)
