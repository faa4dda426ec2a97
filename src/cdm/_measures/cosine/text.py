"""The cosine of the TF-IDF of strings: of their words, and of their runs of characters."""

import re
import zlib
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.sparse import SparseScores
from cdm._measures.cosine.sparse_scorer import scaled
from cdm._tables.cells import Cells
from cdm._tables.column import distinct
from cdm._tables.reading import read_records
from cdm._tables.text import for_the_core
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Rows

# Grams are hashed, so that one first seen after the fit still counts.
_WIDTH = 2**22
_HYPHENATED_CODE = re.compile(r"\b[a-z]++-[a-z]++\d[a-z\d]*+")


class GramScorer(Scorer):
    hashes: Array
    """Ascending: the grams that are common. All others count as rare."""
    weights: Array
    """Of those, below the 1 of a rare gram."""

    def check(self, X: Rows, name: str) -> Array:
        return text_rows(X, name)

    def dtype(self, rows: Rows) -> FloatType:
        return FLOAT64

    def keys(self, rows: Rows) -> Doubles:
        return np.array([zlib.crc32(row.encode(errors="replace")) for row in rows], np.float64)

    @cached_property
    def _table(self) -> Array:
        return np.append(self.weights, np.float32(1))

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        texts, codes = distinct(rows)
        vectors = gram_counts(texts)
        places = np.searchsorted(self.hashes, vectors.indices)
        places[np.append(self.hashes, [-1])[places] != vectors.indices] = -1
        vectors.data = (1 + np.log(vectors.data)) * self._table[places]
        vectors = scaled(vectors, 1.0)
        return Items({"vector": vectors if len(texts) == len(codes) else vectors[codes]})

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return SparseScores(queries, entries, dtype)


def gram_counts(texts: list[str]) -> Any:
    """A CSR array with a row for each."""
    starts, hashes = for_the_core([_with_codes_joined(own) for own in texts]).grams()
    kind = np.int32 if len(hashes) < 2**31 else np.int64
    parts: Any = (
        np.ones(len(hashes), np.float32),
        (hashes % _WIDTH).astype(kind),
        starts.astype(kind),
    )
    (counts := scipy.sparse.csr_array(parts, (len(texts), _WIDTH))).sum_duplicates()
    return counts


def _with_codes_joined(text: str) -> str:
    """So that "DSC-W55" is also like "DSCW55"."""
    if "-" not in text:
        return text
    return " ".join([text, *(own.replace("-", "") for own in _HYPHENATED_CODE.findall(text))])


def text_rows(X: Rows, name: str) -> Array:
    """Folded, with a gap as an empty string."""
    table = read_records(X, name)
    if table.shape[1] != 1:
        raise ValueError(
            f"{name} has {table.shape[1]} columns, where strings are needed. Pass one column, or "
            "use RecordCDM for a table."
        )
    return Cells.of(table.columns[0]).row_texts()
