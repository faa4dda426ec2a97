"""The evidence ratio of counts: a pair costs only the words that it shares."""

from functools import cached_property
from typing import Any

import numpy as np

from cdm._base.scorer import EvidenceScorer
from cdm._core.forms.counts import SharedCounts
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._measures.conjugate.multinomial.counts import as_counts, check_counts, summed
from cdm._measures.conjugate.numerics import log_rising
from cdm._util.types import FLOAT64, Array, Doubles, FloatType, Indices, Rows

# Two whole totals that add up to less are looked up. Further on, the table's sums lose precision.
_TABULATED_TOTALS = 4096


class MultinomialScorer(EvidenceScorer):
    alpha: Doubles

    @cached_property
    def concentration(self) -> float:
        return float(self.alpha.sum())

    @cached_property
    def rising(self) -> Doubles:
        """``lgamma(concentration + t) - lgamma(concentration)`` for whole t from 0."""
        factors = self.concentration + np.arange(_TABULATED_TOTALS)
        return np.append([0], np.cumsum(np.log(factors)))

    def check(self, X: Rows, name: str) -> Rows:
        self.columns.check_names(X, name)
        rows = check_counts(X, name)
        self.columns.check_count(rows.shape[1], name)
        return rows

    def keys(self, rows: Rows) -> Doubles:
        counts = as_counts(rows)
        # Numbering only the words in use leaves the keys alone when empty columns are added.
        used, words = np.unique(counts.indices, return_inverse=True)
        direction = np.random.default_rng(0).normal(size=len(used))
        return _row_sums(counts, counts.data * direction[words])

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return _as_items(as_counts(rows), None)

    @property
    def sums(self) -> tuple[str, ...] | None:
        return ("counts",)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        sizes = np.bincount(owners, items.counts(), n_sets).astype(np.int64)
        return _as_items(summed(items["counts"], owners, n_sets), sizes)

    def log_evidence(self, items: Items) -> Doubles:
        counts = items["counts"]
        of_words = _row_sums(counts, log_rising(self.alpha[counts.indices], counts.data))
        return of_words - log_rising(self.concentration, items["total"])

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        counts = queries["counts"]
        form = SharedCounts(
            counts,
            queries["total"],
            entries["counts"],
            entries["total"],
            self.alpha[counts.indices],
            self.concentration,
            self.rising,
        )
        return Compiled(form, dtype)


def _as_items(counts: Any, sizes: Indices | None) -> Items:
    return Items({"counts": counts, "total": _row_sums(counts, counts.data)}, sizes)


def _row_sums(counts: Any, values: Array) -> Doubles:
    """Add up, for each row, a value for each of its stored counts."""
    n_rows = counts.shape[0]
    owners = np.arange(n_rows).repeat(np.diff(counts.indptr))
    return np.bincount(owners, values, n_rows).astype(FLOAT64)
