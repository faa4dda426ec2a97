"""The entries that a record is likeliest to match, found without comparing it with them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np

from cdm._core.rows.postings import Postings
from cdm._core.text.records import Records
from cdm._engine import sinks
from cdm._engine.bilinear import BilinearScores, Term, plain_entries
from cdm._engine.threads import in_threads, threads_for
from cdm._graph import scope
from cdm._graph.blocking import Blocking, pairs_of_blocks
from cdm._graph.graph import Graph
from cdm._graph.neighbours import neighbour_graph
from cdm._measures.records.encoding import kind_codes
from cdm._measures.records.fields import Field
from cdm._util.memo import remembered
from cdm._util.progress import Advance, stage
from cdm._util.types import FLOAT32, Array, Doubles, Indices, Mask

_T = TypeVar("_T")

# The postings that a query reads for each candidate. More find matches that share only common
# keys. The budget falls in a large table, whose time it would otherwise dominate.
_MOST_POSTINGS, _LEAST_POSTINGS, _POSTINGS_IN_ALL = 200, 40, 10**7
_POSTINGS_A_SLAB = 2**25


@dataclass(frozen=True)
class Finder:
    entries: Records
    contents: Array
    """A hash of each entry."""
    fields: Sequence[Field]
    relevance: Doubles
    """Of each field, from 0 to 1."""
    blocking: Blocking | None = None

    def among(self, rows: Indices) -> Self:
        return replace(self, entries=self.entries.take(rows), contents=self.contents[rows])

    def with_blocking(self, blocking: Blocking) -> Self:
        """It keeps its index."""
        vars(twin := replace(self)).update(vars(self), blocking=blocking)
        return twin

    def _keys(self, records: Records) -> tuple[Indices, Array, Array]:
        weights = np.square(self.relevance)
        return records.keys(kind_codes(self.fields), weights, threads_for(2000 * records.count))

    @cached_property
    def _entry_keys(self) -> tuple[Indices, Array, Array]:
        return self._keys(self.entries)

    @cached_property
    def _postings(self) -> Postings:
        n_keys = len((keys := self._entry_keys)[1])
        bits = max(min((8 * n_keys + 1).bit_length(), 24), n_keys.bit_length() - 2)
        return Postings(*keys, bits, threads_for(30 * n_keys))

    def _remembered(self, inputs: tuple[Any, ...], find: Callable[[], _T]) -> _T:
        return remembered((self.contents, tuple(self.fields), self.relevance, *inputs), find)

    def within(self, rows: Indices, k: int, groups: Indices, advance: Advance) -> Array:
        """`nearest`, for entries as queries."""
        find = partial(self.nearest, self.entries, rows, k, (groups, groups), advance)
        return self._remembered((rows, k, groups), find)

    def likely(self, sources: Indices, advance: Advance) -> Graph:
        """Each entry with its nearest; or, among many, with those that blocking finds."""
        if self.entries.count > scope.MANY_ROWS:
            return self.blocked(sources, advance)
        stage(advance, "finding candidates", self.entries.count)
        return neighbour_graph(partial(self.within, advance=advance), sources)

    def blocked(self, sources: Indices, advance: Advance) -> Graph:
        return self._remembered((self.blocking, sources), partial(self._blocked, sources, advance))

    def _blocked(self, sources: Indices, advance: Advance) -> Graph:
        blocking = self.blocking
        assert blocking
        stage(advance, "blocking", len(blocking.rules), "rule")
        values = self.entries.values(blocking.fields, threads_for(500 * len(sources)))

        def by_rule(rule: int) -> tuple[Mask, Array, Array]:
            rows, keys = blocking.keys(rule, values)
            first, second, crowded = pairs_of_blocks(rows, keys)
            served = np.zeros(len(sources), bool)
            served[rows], served[crowded] = True, False
            return served, first.astype(np.int32), second.astype(np.int32)

        served, sides = np.zeros(len(sources), np.int64), []
        for rule, (own, *both) in enumerate(
            in_threads(by_rule, range(len(blocking.rules)), len(sources))
        ):
            served += own * 2**rule
            sides.append((both[0], both[1]))
            advance(1)
        searched = blocking.needs_search(served)
        stage(advance, "searching for the rest", int(searched.sum()))
        found = neighbour_graph(
            partial(self.within, advance=advance), sources, np.flatnonzero(searched)
        )
        first, second = map(
            np.concatenate, zip(*sides, found.pairs.T.astype(np.int32), strict=True)
        )
        return Graph.of(sources, first, second)

    def nearest(
        self,
        queries: Records,
        chosen: Indices,
        k: int,
        groups: tuple[Indices, Indices],
        advance: Advance,
    ) -> Array:
        """Up to ``k`` entries a chosen query by its keys, as many by each vector, and then -1.

        ``groups`` are the queries' and the entries'. A query passes over its own, unless negative.
        """
        keys = self._entry_keys if queries is self.entries else self._keys(queries)
        a_candidate = np.clip(_POSTINGS_IN_ALL // (queries.count + 1), _LEAST_POSTINGS, None)
        budget = k * min(int(a_candidate), _MOST_POSTINGS)
        found, step = np.empty((len(chosen), k), np.int32), _POSTINGS_A_SLAB // budget + 1
        for start in range(0, len(chosen), step):
            out = found[start : start + step]
            threads = threads_for(30 * budget * len(out))
            self._postings.nearest(
                *keys, *groups, chosen[start : start + step], budget, out, threads
            )
            advance(len(out))
        by_vectors = [
            _by_vector(
                queries.numbers(place, len(field.centre))[chosen],
                self.entries.numbers(place, len(field.centre)),
                k,
                (groups[0][chosen], groups[1]),
            )
            for place, field in enumerate(self.fields)
            if field.centre is not None and self.relevance[place] > 0 and self.entries.count
        ]
        return np.hstack([found, *by_vectors])


def _by_vector(queries: Array, entries: Array, k: int, groups: tuple[Indices, Indices]) -> Array:
    own, theirs = (
        plain_entries(rows.astype(np.float64), np.zeros(len(rows)), FLOAT32, 1.0)
        for rows in (queries, entries)
    )
    term = Term(own["vector"], own["length"], own["bias"][:, None], theirs)
    cosines, found = sinks.top_k(BilinearScores([term], FLOAT32), min(k + 1, len(entries)))
    passed = (groups[0][:, None] == groups[1][found]) & (groups[0][:, None] >= 0)
    return np.where(passed | (cosines <= 0), -1, found).astype(np.int32)
