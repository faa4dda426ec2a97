"""Lists of similar entries, by k-means, each with a typical entry that stands for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cdm._core.forms.bilinear import Bilinear
from cdm._core.loops import TILE_COLUMNS
from cdm._engine import sinks
from cdm._engine.bilinear import BilinearScores, Term, plain_entries, with_codes
from cdm._engine.items import sum_by_owner
from cdm._engine.scores import Compiled, Selection
from cdm._util.progress import Advance
from cdm._util.types import FLOAT32, Array, Doubles, Floats, Indices

_ROUNDS, ROWS_A_LIST = 6, 40
_BLOCK_ROWS = 8160
# In typical lengths. A farther entry counts as if it lay here, and so drags no centre away.
_FARTHEST = 4.0


def count_for(n_entries: int) -> int:
    """More lists mean fewer entries to visit, and more centres to score."""
    return TILE_COLUMNS * max(round(2.5 * n_entries**0.5 / TILE_COLUMNS), 1)


@dataclass(frozen=True)
class Centres:
    """A point is ``(vector - origin) * metric``, and typically of length one."""

    origin: Doubles
    metric: Doubles
    points: Floats
    """``(lists, depth)``"""
    gains: Doubles
    """``(depth,)`` turn a query's vector into one whose product with a point is a score."""
    biases: Doubles
    """``(lists,)``"""

    @classmethod
    def learnt(cls, term: Term, sample: Indices, count: int, advance: Advance) -> Self:
        vectors, ones = term.entries["vector"][sample], np.ones(term.queries.shape[1])
        own = ones if term.query_weights is None else term.query_weights
        other = ones if term.weights is None else term.weights[usual_group(term)]
        origin = np.median(vectors[:2000], axis=0).astype(np.float64)
        metric = np.sqrt(np.abs(own * other))
        metric /= np.median(np.linalg.norm((vectors[:2000] - origin) * metric, axis=1)) or 1
        gains = own * other / np.where(metric > 0, metric, 1)
        centres = cls(origin, metric, np.empty(0), gains, np.empty(0))
        points = centres.points_of(vectors)
        centres = replace(centres, points=points[:count].copy())
        for turn in range(_ROUNDS):
            lists = centres.nearest(points)
            spare = np.roll(points, -count * (turn + 1), axis=0)[:count]
            centres = replace(centres, points=_typical(points, lists, spare))
            advance(1)
        return replace(centres, biases=_medians(term.entry_terms()[0][sample], lists, count))

    def points_of(self, vectors: Floats) -> Floats:
        points = (vectors - self.origin) * self.metric
        points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)) / _FARTHEST, 1)[:, None]
        return points.astype(FLOAT32)

    def nearest(self, points: Floats) -> Indices:
        own = self.points.astype(np.float64)
        entries = with_codes(plain_entries(own, -np.square(own).sum(axis=1) / 2, FLOAT32))

        def best(some: Floats) -> Indices:
            term = Term(some, np.full(len(some), _FARTHEST), np.zeros((len(some), 1)), entries)
            return sinks.top_k(BilinearScores([term], FLOAT32), 1)[1][:, 0]

        blocks = np.split(points, range(_BLOCK_ROWS, len(points), _BLOCK_ROWS))
        return np.concatenate([best(block) for block in blocks])

    def assigned(self, vectors: Floats, advance: Advance) -> Array:
        lists = np.empty(len(vectors), np.int32)
        for start in range(0, len(vectors), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            lists[block] = self.nearest(self.points_of(vectors[block]))
            advance(1)
        return lists

    def scores(self, term: Term) -> tuple[Floats, Doubles, Doubles]:
        """Each query against each list; what its scores with entries have more; and its length."""
        queries = term.queries * self.gains
        lengths = np.sqrt(np.einsum("ij,ij->i", queries, queries)) + 1e-30
        shared = np.einsum("ij,j->i", queries, self.origin * self.metric)
        form = Bilinear(
            queries.astype(FLOAT32), self.points, np.zeros((len(queries), 1)), self.biases
        )
        scores = sinks.matrix(Compiled(form, FLOAT32))
        return scores, shared + term.row_bias[:, usual_group(term)], lengths


@dataclass(frozen=True, eq=False)
class Lists:
    """Some entries, list by list. Those that are in no list yet come last."""

    selection: Selection
    columns: Indices
    """Where each was before it was sorted."""
    starts: Indices

    @classmethod
    def of(cls, assigned: Array, count: int, rows: Indices) -> Self:
        own = np.where(rows < len(assigned), assigned[rows.clip(max=len(assigned) - 1)], count)
        # NumPy sorts short integers by radix.
        columns = np.argsort(own.astype(np.min_scalar_type(count)), kind="stable")
        starts = np.append(0, np.bincount(own, minlength=count + 1)[:-1].cumsum())
        return cls(Selection(rows[columns]), columns, starts)

    @cached_property
    def places(self) -> Indices:
        """The inverse of `columns`; and -1 for -1."""
        places = np.full(len(self.columns) + 1, -1)
        places[self.columns] = np.arange(len(self.columns))
        return places


def usual_group(term: Term) -> int:
    if (groups := term.groups) is None:
        return 0
    return term.entries.remember("usual group", lambda: int(np.bincount(groups).argmax()))


def _typical(points: Floats, lists: Indices, spare: Floats) -> Floats:
    """Means at the length of their members. Plain means are short, and the shortest takes all."""
    sums = sum_by_owner(points, lists, len(spare), np.ones(len(lists)))
    sizes = np.bincount(lists, minlength=len(spare))
    squared = np.bincount(lists, np.einsum("ij,ij->i", points, points), len(spare))
    factors = np.sqrt(squared / np.maximum(sizes * np.square(sums).sum(axis=1), 1e-30))
    return np.where(sizes[:, None] > 1, sums * factors[:, None], spare).astype(FLOAT32)


def _medians(values: Doubles, lists: Indices, count: int) -> Doubles:
    sizes, ordered = np.bincount(lists, minlength=count), values[np.lexsort((values, lists))]
    middles = (sizes.cumsum() - sizes + sizes // 2).clip(max=len(values) - 1)
    return np.where(sizes > 0, ordered[middles], np.median(values))
