"""The entries that a record is likeliest to match, found without comparing it with them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm._core.rows.postings import Postings
from cdm._core.text.records import Records
from cdm._engine import sinks
from cdm._engine.bilinear import BilinearScores, Term, plain_entries
from cdm._engine.threads import threads_for
from cdm._measures.records.encoding import kind_codes
from cdm._measures.records.fields import Field
from cdm._util.progress import Advance
from cdm._util.types import FLOAT32, Array, Doubles, Indices

# The postings that a query reads for each candidate. More find matches that share only common
# keys. The budget falls in a large table, whose time it would otherwise dominate.
_MOST_POSTINGS, _LEAST_POSTINGS, _POSTINGS_IN_ALL = 200, 40, 10**7
_POSTINGS_A_SLAB = 2**25


@dataclass(frozen=True)
class Finder:
    entries: Records
    fields: Sequence[Field]
    relevance: Doubles
    """Of each field, from 0 to 1."""

    def _keys(self, records: Records) -> tuple[Indices, Array, Array]:
        weights = np.square(self.relevance)
        return records.keys(kind_codes(self.fields), weights, threads_for(2000 * records.count))

    @cached_property
    def _entry_keys(self) -> tuple[Indices, Array, Array]:
        return self._keys(self.entries)

    @cached_property
    def _postings(self) -> Postings:
        keys = self._entry_keys
        return Postings(*keys, min((8 * len(keys[1]) + 1).bit_length(), 24))

    def within(self, rows: Indices, k: int, groups: Indices, advance: Advance) -> Array:
        """`nearest`, for entries as queries."""
        return self.nearest(self.entries, rows, k, (groups, groups), advance)

    def nearest(
        self,
        queries: Records,
        chosen: Indices,
        k: int,
        groups: tuple[Indices, Indices],
        advance: Advance,
    ) -> Array:
        """Up to ``k`` entries a chosen query by its keys, and as many by each vector; -1 fills the rest.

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
