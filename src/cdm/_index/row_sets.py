"""Entries of several rows under a measure that cannot pool them: the best row counts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm._base.scorer import Scorer
from cdm._core.forms.form import Dense, Form
from cdm._core.rows.rowwise import block_maxima
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Diagonal, Scores
from cdm._engine.threads import threads_for
from cdm._util.progress import Advance, silent
from cdm._util.types import Floats, FloatType, Indices

_BLOCK_ROWS = 4096
_BLOCK_SCORES = 2**21


@dataclass(frozen=True)
class RowSets:
    """Set i is the rows ``members[starts[i]:starts[i + 1]]``, of which there is at least one."""

    rows: Items
    members: Indices
    starts: Indices

    @classmethod
    def of(cls, sets: "Items | RowSets") -> "RowSets":
        if isinstance(sets, RowSets):
            return sets
        return cls(sets, np.arange(len(sets)), np.arange(len(sets) + 1))

    @classmethod
    def from_owners(cls, rows: Items, owners: Indices) -> "RowSets":
        return cls(rows, np.argsort(owners, kind="stable"), _starts(np.bincount(owners)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def counts(self) -> Indices:
        return np.diff(self.starts)

    def take(self, which: slice | Indices) -> "RowSets":
        first = self.starts[:-1][which]
        counts = self.starts[1:][which] - first
        starts = _starts(counts)
        positions = np.arange(starts[-1]) + np.repeat(first - starts[:-1], counts)
        return RowSets(self.rows, self.members[positions], starts)

    def gathered(self) -> Items:
        return self.rows.take(self.members)


def _starts(counts: Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(counts)])


def _runs(starts: Indices, budget: int) -> Iterator[slice]:
    """Consecutive sets with about ``budget`` rows in all; one set may exceed it alone."""
    first = 0
    while first < len(starts) - 1:
        stop = max(int(np.searchsorted(starts, starts[first] + budget, "right")) - 1, first + 1)
        yield slice(first, stop)
        first = stop


class BestRows(Scores):
    """The best score of any row of a query against any row of an entry."""

    def __init__(
        self, scorer: Scorer, queries: RowSets, entries: RowSets, dtype: FloatType
    ) -> None:
        super().__init__((len(queries), len(entries)), dtype, cost=16)
        self._scorer, self._queries, self._entries = scorer, queries, entries

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        for columns in _runs(self._entries.starts, _BLOCK_ROWS):
            entries = self._entries.take(columns)
            entry_rows = entries.gathered()
            for rows in _runs(self._queries.starts, _BLOCK_SCORES // len(entry_rows)):
                queries = self._queries.take(rows)
                block = sinks.matrix(
                    self._scorer.scores(queries.gathered(), entry_rows, self.dtype)
                )
                threads = threads_for(16 * block.size)
                best = block_maxima(block, queries.starts, entries.starts, threads)
                yield Dense(best, rows.start, columns.start)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        scores = self._scorer.scores(self._queries.rows, self._entries.rows, self.dtype)
        widths = self._entries.counts()[pairs[:, 1]]
        counts = self._queries.counts()[pairs[:, 0]] * widths
        out = np.empty(len(pairs), self.dtype)
        for run in _runs(_starts(counts), _BLOCK_SCORES):
            starts = _starts(counts[run])
            pair = np.repeat(np.arange(run.start, run.stop), counts[run])
            row, column = np.divmod(np.arange(starts[-1]) - starts[pair - run.start], widths[pair])
            rows = self._queries.members[self._queries.starts[pairs[pair, 0]] + row]
            columns = self._entries.members[self._entries.starts[pairs[pair, 1]] + column]
            values = scores.at(np.column_stack([rows, columns]), silent)
            out[run] = np.maximum.reduceat(values, starts[:-1])
            advance(run.stop - run.start)
        return out
