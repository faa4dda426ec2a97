"""Dividing the rows of each label into modes.

Rows that are near copies count once. The rest are joined by average linkage for as long as their
mean log ratio is not negative. Each cluster is pooled into a mode, whose share is that of its rows.
Under a measure that cannot pool, each remaining row is a mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm._base.scorer import Scorer, pooled
from cdm._core.rows.linkage import linked
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.threads import threads_for
from cdm._index.row_sets import runs, starts_of
from cdm._util.progress import silent
from cdm._util.types import FLOAT64, Doubles, Floats, FloatType, Indices

# Copies score with each other as with themselves, to within this share, and these many nats.
# About one in a hundred true pairs of sentences comes within a tenth.
_COPY_SHARE, _MOST_COPY_GAP = 0.03, 1.0
# Of a larger label, this many rows are linked, and each of the others follows its nearest.
MOST_LINKED = 1000
_LEAST_ROWS_FOR_A_MATRIX = 32
_BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Modes:
    items: Items
    owners: Indices
    log_shares: Doubles


def modes_of(
    scorer: Scorer, rows: Items, owners: Indices, marks: Doubles, dtype: FloatType
) -> Iterator[Modes]:
    """A few labels at a time. The marks put a label's rows in an order of their own."""
    order = np.lexsort((marks, owners))
    sizes = np.unique_counts(owners).counts
    starts = starts_of(sizes)
    for run in runs(starts_of(np.minimum(sizes, MOST_LINKED) ** 2 + 32 * sizes), _BLOCK_CELLS):
        own = order[starts[run.start] : starts[run.stop]]
        leaders = _leaders(scorer, items := rows.take(own), sizes[run], marks[own])
        counted = np.flatnonzero(leaders >= 0)
        firsts, modes, counts = np.unique(leaders[counted], return_inverse=True, return_counts=True)
        if scorer.pooling:
            items = pooled(scorer.pooling, items.take(counted), modes, len(firsts), dtype)
        labels = np.unique_inverse(theirs := owners[own[firsts]]).inverse_indices
        shares = counts / np.bincount(labels, counts)[labels]
        yield Modes(items if scorer.pooling else items.take(firsts), theirs, np.log(shares))


@dataclass(frozen=True)
class Pairs:
    """The scores of every two rows within each group, as one matrix after another."""

    first: Indices
    second: Indices
    scores: Doubles

    @classmethod
    def within(cls, scorer: Scorer, items: Items, sizes: Indices) -> "Pairs":
        rows, cells = starts_of(sizes), starts_of(sizes**2)
        group = np.arange(len(sizes)).repeat(sizes**2)
        i, j = np.divmod(np.arange(cells[-1]) - cells[group], sizes[group])
        first, second, scores = rows[group] + i, rows[group] + j, np.empty(cells[-1])
        if (listed := sizes[group] < _LEAST_ROWS_FOR_A_MATRIX).any():
            pairs = np.column_stack([first[listed], second[listed]])
            scores[listed] = _plain(scorer, items, items).at(pairs, silent)
        for large in np.flatnonzero(sizes >= _LEAST_ROWS_FOR_A_MATRIX):
            own = items.take(slice(rows[large], rows[large + 1]))
            scores[cells[large] : cells[large + 1]] = sinks.matrix(_plain(scorer, own, own)).flat
        mirrored = np.asarray(cells[group] + j * sizes[group] + i, np.int64)
        return cls(first, second, scores / 2 + scores[mirrored] / 2)

    @property
    def with_itself(self) -> Doubles:
        return np.asarray(self.scores[self.first == self.second])

    def originals(self, sizes: Indices) -> Indices:
        """For each row, the first of its near copies."""
        own = self.with_itself
        likeness = _likeness(self.scores, own[self.first], own[self.second])
        return linked(likeness, sizes, threads_for(16 * len(likeness)))


def _plain(scorer: Scorer, queries: Items, entries: Items) -> Scores:
    """A curve levels off, and under it every clear match would pass for a copy."""
    return scorer.scores(queries, entries, FLOAT64).plain


def _likeness(scores: Floats, first: Floats, second: Floats) -> Doubles:
    """Not negative for near copies. ``first`` and ``second`` are their scores with themselves."""
    own = first / 2 + second / 2
    allowed = np.minimum(_COPY_SHARE * np.abs(own), _MOST_COPY_GAP)
    allowed += 1e-9 * (1 + np.abs(own))
    return np.asarray(allowed - np.abs(own - scores))


def _leaders(scorer: Scorer, items: Items, sizes: Indices, marks: Doubles) -> Indices:
    """For each row, the first row of its mode; or -1 if it is a copy."""
    label = np.arange(len(sizes)).repeat(sizes)
    chosen, starts = np.ones(len(label), bool), starts_of(sizes)
    distinct = {
        large: starts[large] + np.unique(marks[starts[large] : starts[large + 1]], True)[1]
        for large in np.flatnonzero(sizes > MOST_LINKED)
    }
    for large, rows in distinct.items():
        chosen[starts[large] : starts[large + 1]] = False
        chosen[rows[np.linspace(0, len(rows) - 1, MOST_LINKED).astype(np.int64)]] = True
    places, counts = np.flatnonzero(chosen), np.bincount(label[chosen])
    pairs = Pairs.within(scorer, items if chosen.all() else items.take(places), counts)
    original = pairs.originals(counts) == np.arange(len(places))
    places, leaders = places[original], np.full(len(label), -1)
    leaders[places] = places
    if scorer.pooling:
        scores = pairs.scores[original[pairs.first] & original[pairs.second]]
        leaders[places] = places[
            linked(scores, np.bincount(label[places]), threads_for(16 * len(scores)))
        ]
    for large, rows in distinct.items():
        if len(others := rows[~chosen[rows]]):
            _follow(scorer, items, others, places[label[places] == large], leaders)
    return leaders


def _follow(scorer: Scorer, items: Items, rows: Indices, hosts: Indices, leaders: Indices) -> None:
    best, nearest = sinks.top_k(_plain(scorer, items.take(rows), items.take(hosts)), 1)
    hosts, scores = hosts[nearest[:, 0]], _plain(scorer, items, items)
    own, theirs = (scores.at(np.column_stack([some, some]), silent) for some in (rows, hosts))
    joins = (best[:, 0] >= 0) & bool(scorer.pooling)
    leaders[rows] = np.where(joins, leaders[hosts], rows)
    leaders[rows[_likeness(best[:, 0], own, theirs) >= 0]] = -1
