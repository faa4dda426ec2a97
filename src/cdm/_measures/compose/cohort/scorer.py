"""Scores that are standardised by how both items score against a cohort."""

from dataclasses import replace
from typing import Self

import numpy as np

from cdm._base.scorer import Kind, Pooling, Scorer, sums_of
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Affine, Scores
from cdm._measures.compose.preprocessed.scorer import PreprocessedScorer
from cdm._util.columns import names_optional
from cdm._util.types import FLOAT64, Doubles, Floats, FloatType, Indices, Rows

# Cohort scores held at once.
_BLOCK_SCORES = 2**20
# Below this share of their size, a spread of scores is rounding error.
_LEAST_SPREAD = 1e-9


class CohortScorer(Scorer):
    """Dividing by a deviation magnifies rounding, so the inner scorer works in float64."""

    inner: Scorer
    cohort: Items
    top: int

    @classmethod
    def around(cls, inner: Scorer, cohort: Rows, top: int, owner: str) -> Self:
        with names_optional():  # A frame comes back from a file as an array.
            rows = inner.check(cohort, "cohort")
            if (n_rows := rows.shape[0]) < 2:
                raise ValueError(f"cohort has {n_rows} row(s). A deviation needs at least 2.")
            items = inner.enrol(inner.encode(rows, FLOAT64))
        inner.identity  # noqa: B018 (taken now, before a part of the user's can change)
        return cls(
            inner, items, top, columns=replace(inner.columns, owner=owner), prior=inner.prior
        )

    @property
    def kind(self) -> Kind:
        return "raw" if self.calibration is None else "ratio"

    @property
    def symmetric(self) -> bool:
        return self.inner.symmetric

    @property
    def takes_sets(self) -> bool:
        return self.inner.takes_sets

    @property
    def pooling(self) -> Pooling | None:
        return self.inner.pooling and self

    def check(self, X: Rows, name: str) -> Rows:
        return self.inner.check(X, name)

    def warn_if_unusual(self, rows: Rows, name: str, strictness: int = 0) -> None:
        """A cohort is there for rows of another domain than the inner measure's."""

    def dtype(self, rows: Rows) -> FloatType:
        return self.inner.dtype(rows)

    def keys(self, rows: Rows) -> Doubles:
        return self._maps(self.encode(rows, FLOAT64), as_entries=False)[:, 1]

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return self.inner.encode(rows, FLOAT64)

    @property
    def sums(self) -> tuple[str, ...] | None:
        return sums_of([self.inner])

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        assert self.inner.pooling
        return self.inner.pooling.pool(items, owners, n_sets, FLOAT64)

    def enrol(self, items: Items) -> Items:
        maps = self._maps(items, as_entries=True)
        return self.inner.enrol(items).extended(**{self._column(True): maps})

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        maps = self._maps(queries, as_entries=False), self._maps(entries, as_entries=True)
        scores = Affine(self.inner.scores(queries, entries, FLOAT64), *maps)
        scores.dtype = dtype
        return scores

    def _column(self, as_entries: bool) -> str:
        """The name of an item's map. A normalised measure may be normalised again."""
        depth, inner = 0, self.inner
        while isinstance(inner, CohortScorer | PreprocessedScorer):
            depth, inner = depth + 1, inner.inner
        return f"cohort {depth} {'entry' if as_entries or self.symmetric else 'query'}"

    def _maps(self, items: Items, as_entries: bool) -> Doubles:
        """Each item's scale and offset: its half of the average."""
        name = self._column(as_entries)
        if name in items.columns:
            return np.asarray(items[name])

        def compute() -> Doubles:
            cohort, maps = self.cohort, np.empty((len(items), 2))
            top = min(self.top, len(cohort))
            facing = as_entries and not self.symmetric
            step = max(_BLOCK_SCORES // (len(cohort) if facing else top), 48)
            sizes = items.counts()
            for size in np.unique(sizes):
                members = np.flatnonzero(sizes == size)
                for block in np.split(members, range(step, len(members), step)):
                    best = self._best_scores(items.take(block), cohort, top, facing)
                    maps[block] = _half_standardising(best)
            return maps

        return items.remember(name, compute)

    def _best_scores(self, items: Items, cohort: Items, top: int, facing: bool) -> Floats:
        if not facing:
            return sinks.top_k(self.inner.scores(items, cohort, FLOAT64), top)[0]
        # The core keeps the best of a row, and these are columns.
        scores = np.ascontiguousarray(sinks.matrix(self.inner.scores(cohort, items, FLOAT64)).T)
        return np.sort(np.partition(scores, -top, axis=1)[:, -top:], axis=1)


def _half_standardising(best: Floats) -> Doubles:
    mean = best.mean(axis=1)
    # In units of the scores' size, so that no square overflows.
    unit = 1 + np.abs(mean)
    spread = (best / unit[:, None]).std(axis=1)
    scale = 0.5 / np.where(spread > _LEAST_SPREAD, spread * unit, 1)
    return np.column_stack([scale, -scale * mean])
