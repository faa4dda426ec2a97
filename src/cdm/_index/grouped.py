"""Scores of sets of items: that of the best pair, or for modes the log of the mean ratio.

Neither exceeds the score of the best pair. So a search can find the best items, by whatever quick
way those have, and score only their sets in full.
"""

from collections.abc import Callable, Iterator

import numpy as np

from cdm._base.scorer import Scorer
from cdm._core.forms.form import Dense, Form
from cdm._core.rows.rowwise import block_maxima, mixed_runs
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Best, Diagonal, Pairs, Scores, best_of
from cdm._engine.threads import threads_for
from cdm._index.queries import Queries
from cdm._index.row_sets import RowSets, runs, starts_of
from cdm._util.progress import Advance, silent
from cdm._util.types import Floats, FloatType, Indices

_BLOCK_ROWS = 4096
_BLOCK_SCORES = 2**21
# Searching the items pays if they are this many times the candidates.
_ITEMS_A_CANDIDATE = 100


class Grouped(Scores):
    """``of_items`` scores some of the queries, if each is one item, against the entries' items."""

    def __init__(
        self,
        scorer: Scorer,
        queries: RowSets,
        entries: RowSets,
        dtype: FloatType,
        of_items: Callable[[Indices], Scores] | None = None,
    ) -> None:
        super().__init__((len(queries), len(entries)), dtype, cost=16)
        self._scorer = scorer
        self._queries = queries
        self._entries = entries
        self._of_items = of_items

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        for columns in runs(self._entries.starts, _BLOCK_ROWS):
            entries = self._entries.take(columns)
            entry_items = entries.gathered()
            for rows in runs(self._queries.starts, _BLOCK_SCORES // len(entry_items)):
                queries = self._queries.take(rows)
                block = by_column(self._matrix(queries.gathered(), entry_items), entries)
                if len(queries.members) > len(queries):
                    block = by_column(block.T.copy(), queries).T.copy()
                yield Dense(block, rows.start, columns.start)

    def _matrix(self, queries: Items, entries: Items) -> Floats:
        out = np.empty((len(queries), len(entries)), self.dtype)
        for rows, batch in Queries.of(queries).batches(len(queries)):
            assert isinstance(batch, Items)
            scores = self._scorer.scores(batch, entries, self.dtype)
            if len(rows) == len(out):
                return sinks.matrix(scores, out=out)
            out[rows] = sinks.matrix(scores)
        return out

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        out = np.empty(len(pairs), self.dtype)
        work = self._queries.counts()[pairs[:, 0]] * _counts_at(self._entries, pairs[:, 1])
        for run in runs(starts_of(work), _BLOCK_SCORES):
            queries = self._queries.take(pairs[run, 0])
            entries = self._entries.take(pairs[run, 1].repeat(queries.counts()))
            scores = self._listed(queries.members.repeat(entries.counts()), entries.members)
            out[run] = by_column(by_column(scores[None], entries), queries)[0]
            advance(run.stop - run.start)
        return out

    def _listed(self, rows: Indices, columns: Indices) -> Floats:
        out, items = np.empty(len(rows), self.dtype), self._queries.rows
        places = np.empty(len(items), np.int64)
        for members, batch in Queries.of(items).batches(len(items)):
            assert isinstance(batch, Items)
            places[:], places[members] = -1, np.arange(len(members))
            if len(own := np.flatnonzero(places[rows] >= 0)):
                scores = self._scorer.scores(batch, self._entries.rows, self.dtype)
                out[own] = scores.at(np.column_stack([places[rows[own]], columns[own]]), silent)
        return out

    def _owners(self, columns: Indices) -> Indices:
        return self._entries.starts.searchsorted(columns, "right") - 1

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        n_items, (n, m) = len(self._entries.members), self.shape
        # Enough for k sets and one item more, if the sets that are met are of the usual size.
        count = min(-(-k * n_items // max(m, 1)) + 1, 2 * k + 4)
        if not self._of_items or diagonal or count * _ITEMS_A_CANDIDATE > n_items:
            return None
        scores, columns = np.empty((n, k), self.dtype), np.empty((n, k), np.int64)
        unsettled = np.arange(n)
        while len(unsettled) and count * _ITEMS_A_CANDIDATE <= n_items:
            blocks = np.array_split(unsettled, 1 + len(unsettled) * count // _BLOCK_SCORES)
            failed = []
            for rows in blocks:
                of_items, items = sinks.top_k(self._of_items(rows), count)
                scores[rows], columns[rows] = self._best_owners(rows, items, k)
                # A set that was not met scores no more than the last item that was.
                failed.append(rows[scores[rows, -1] <= of_items[:, -1]])
                advance(m * (len(rows) - len(failed[-1])))
            unsettled, count = np.concatenate(failed), 4 * count
        rest = Grouped(self._scorer, self._queries.take(unsettled), self._entries, self.dtype)
        if len(unsettled):
            scores[unsettled], columns[unsettled] = sinks.top_k(rest, k, None, advance)
        return scores, columns

    def _best_owners(self, rows: Indices, items: Indices, k: int) -> Best:
        owners = np.sort(self._owners(items), axis=1)
        new = np.diff(owners, axis=1, prepend=-1) > 0
        scores = np.full(owners.shape, -np.inf, self.dtype)
        scores[new] = self.at(np.column_stack([rows[new.nonzero()[0]], owners[new]]), silent)
        return best_of(scores, owners, k)

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs | None:
        if not self._of_items or diagonal:
            return None
        # Listed pairs round otherwise than a scan does.
        lowered = threshold - 1e-5 * abs(threshold) - 1e-3 if np.isfinite(threshold) else threshold
        found = sinks.above(self._of_items(np.arange(self.shape[0])), lowered, _BLOCK_SCORES)
        if found is None:
            return None
        keys = np.unique_counts(found[0] * self.shape[1] + self._owners(found[1])).values
        pairs = np.column_stack(np.divmod(keys, self.shape[1]))
        kept = (scores := self.at(pairs, silent)) >= threshold
        advance(self.shape[0] * self.shape[1])
        return pairs[kept, 0], pairs[kept, 1], scores[kept]


def _counts_at(sets: RowSets, which: Indices) -> Indices:
    return sets.starts[which + 1] - sets.starts[which]


def by_column(scores: Floats, sets: RowSets) -> Floats:
    """From a column for each member to one for each set."""
    threads = threads_for(16 * scores.size)
    if len(sets.members) == len(sets):
        return scores
    if sets.log_shares is None:
        return block_maxima(scores, np.arange(len(scores) + 1), sets.starts, threads)
    return mixed_runs(scores, sets.log_shares[sets.members], sets.starts, threads)
