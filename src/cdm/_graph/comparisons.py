"""The scores of one collection's rows with each other, from encoded items or from a matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from cdm._core.forms.form import Dense
from cdm._engine import sinks
from cdm._engine.blocks import row_blocks
from cdm._engine.items import Items
from cdm._engine.partitions.partitions import Partitions
from cdm._engine.partitions.probed import Goal
from cdm._engine.scores import Compiled, Diagonal, Scores
from cdm._graph.descent import descended
from cdm._util.progress import Advance, silent
from cdm._util.types import Array, Doubles, Floats, Indices, Rows
from cdm._util.validation import is_sparse

# From so many rows on, neighbours come from partitions at this recall, and then from a round of
# descent. Together those find 84 to 98% of them. A recall of 0.9 takes about twice as long.
_LEAST_ROWS_TO_PARTITION, _RECALL = 150_000, 0.7
_QUERIES_AT_ONCE = 16_320


class Comparisons(ABC):
    """They are symmetric: the two directions of an asymmetric measure are averaged."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Indices) -> Self: ...

    @abstractmethod
    def at(self, pairs: Indices) -> Doubles: ...

    def raw(self, pairs: Indices) -> Doubles:
        """As `at`, before any calibration."""
        return self.at(pairs)

    @abstractmethod
    def matrix(self) -> Floats: ...

    @abstractmethod
    def nearest(self, k: int) -> Indices:
        """``(n, k)`` each row's most similar others, best first."""

    @abstractmethod
    def between(self, rows: Indices, others: Indices, k: int) -> Indices:
        """As `nearest`, for some rows among some others."""

    @abstractmethod
    def contents(self) -> Array:
        """A hash for each row that does not depend on the order of the rows."""


@dataclass(frozen=True)
class OfMatrix(Comparisons):
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Indices) -> Self:
        return replace(self, values=self.values[np.ix_(rows, rows)])

    def at(self, pairs: Indices) -> Doubles:
        return _finite(self.values[pairs[:, 0], pairs[:, 1]]).astype(np.float64)

    def matrix(self) -> Floats:
        return _finite(self.values)

    def nearest(self, k: int) -> Indices:
        scores = Compiled(Dense(self.values), self.values.dtype)
        return sinks.top_k(scores, k, Diagonal(np.arange(len(self))))[1]

    def between(self, rows: Indices, others: Indices, k: int) -> Indices:
        scores = Compiled(Dense(self.values[np.ix_(rows, others)]), self.values.dtype)
        return others[sinks.top_k(scores, k)[1]]

    def contents(self) -> Array:
        blocks = row_blocks(*self.values.shape)
        return np.concatenate([_scrambled(self.values[own], 0).sum(axis=1) for own in blocks])


@dataclass(frozen=True)
class OfItems(Comparisons):
    items: Items
    score: Callable[[Items, Items], Scores]
    raw_score: Callable[[Items, Items], Scores]
    symmetric: bool
    advance: Advance

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Indices) -> Self:
        return replace(self, items=self.items.take(rows))

    @cached_property
    def _scores(self) -> Scores:
        return self.score(self.items, self.items)

    @cached_property
    def _raw_scores(self) -> Scores:
        return self.raw_score(self.items, self.items)

    def _listed(self, scores: Scores, pairs: Indices) -> Doubles:
        if not len(pairs):
            return np.empty(0)
        sides = [pairs] if self.symmetric else [pairs, pairs[:, ::-1]]
        each = [_finite(scores.at(np.ascontiguousarray(own), self.advance)) for own in sides]
        return np.asarray(np.mean(each, axis=0, dtype=np.float64))

    def at(self, pairs: Indices) -> Doubles:
        return self._listed(self._scores, pairs)

    def raw(self, pairs: Indices) -> Doubles:
        return self._listed(self._raw_scores, pairs)

    def matrix(self) -> Floats:
        values = _finite(sinks.matrix(self._scores, self.advance))
        return values if self.symmetric else (values + values.T) / 2

    def nearest(self, k: int) -> Indices:
        rows = np.arange(len(self))
        if len(rows) < _LEAST_ROWS_TO_PARTITION:
            diagonal = Diagonal(rows, mirrored=self.symmetric)
            return sinks.top_k(self._raw_scores, k, diagonal, self.advance)[1]

        def score(queries: Items) -> Scores:
            return self.raw_score(queries, self.items)

        partitions = Partitions.of(score, self.items, rows, silent, for_itself=True)
        goal = partitions and Goal(partitions, partitions.lists(rows), 1, _RECALL)

        def of(some: Indices) -> Indices:
            scores = score(self.items.take(some))
            scores = goal.applied(scores) if goal else scores
            return sinks.top_k(scores, k, Diagonal(some), self.advance)[1]

        nearest = np.vstack(list(map(of, np.array_split(rows, len(rows) // _QUERIES_AT_ONCE + 1))))
        listed = partial(self._raw_scores.at, advance=self.advance)
        return descended(nearest, listed) if goal else nearest

    def between(self, rows: Indices, others: Indices, k: int) -> Indices:
        scores = self.raw_score(self.items.take(rows), self.items.take(others))
        return others[sinks.top_k(scores, k, None, self.advance)[1]]

    def contents(self) -> Array:
        return item_hashes(self.items)


def item_hashes(items: Items) -> Array:
    hashes = np.zeros(len(items), np.uint64)
    for column in items.columns.values():
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + row_hashes(column)
    return hashes


def row_hashes(rows: Rows) -> Array:
    """Equal for equal rows of a dense or sparse array."""
    if is_sparse(rows):
        sums = np.r_[np.uint64(0), _scrambled(rows.data, rows.indices).cumsum()]
        return np.asarray(np.diff(sums[rows.indptr]))
    if rows.dtype.kind not in "biuf":
        texts = np.array([repr(own) for own in rows.tolist()], object)
        return _scrambled(np.unique(texts, return_inverse=True)[1], 0)
    rows = rows.reshape(len(rows), -1)
    places, blocks = np.arange(rows.shape[1]), row_blocks(*rows.shape)
    return np.concatenate([_scrambled(rows[own], places).sum(axis=1) for own in blocks])


def _scrambled(values: Array, places: Array | int) -> Array:
    bits = (values + 0.0).astype(np.float64).view(np.uint64)
    if values.dtype.kind in "iu":
        bits = values.astype(np.uint64)
    bits = (bits ^ (bits >> 32)) + np.asarray(places, np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits *= np.uint64(0xBF58476D1CE4E5B9)
        bits ^= bits >> 29
    return bits


def _finite(scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        raise ValueError(
            f"X has rows whose similarity is infinite in {scores.dtype}, so there is no mean "
            "to merge by. Check it for sentinel values and wrong units."
        )
    return scores
