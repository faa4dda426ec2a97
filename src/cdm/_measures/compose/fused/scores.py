"""A weighted sum of scores of any kind, in which a missing field adds nothing."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from cdm._core.forms.form import Dense, Form
from cdm._engine import sinks
from cdm._engine.items import Items
from cdm._engine.scores import Diagonal, Scores
from cdm._util.progress import Advance, silent
from cdm._util.types import Array, Doubles, Floats, FloatType, Indices, Mask

_BLOCK_SCORES = 2**20


class SumOfParts(Scores):
    """``present`` says which parts each query, and each entry, has."""

    def __init__(
        self,
        makers: Sequence[Callable[[Items, Items], Scores]],
        queries: list[Items],
        entries: list[Items],
        present: tuple[Mask, Mask],
        weights: Doubles,
        offsets: Doubles,
        dtype: FloatType,
    ) -> None:
        super().__init__((len(present[0]), len(present[1])), dtype, cost=16)
        self._makers = makers
        self._queries = queries
        self._entries = entries
        self._present = present
        self._weights, self._offsets, self._constant = weights, offsets, 0.0
        self._used: list[int] = np.flatnonzero((weights != 0) | (offsets != 0)).tolist()

    def mapped(self, scales: Doubles, offsets: Doubles, groups: Array | None) -> Scores:
        if groups is not None:
            return super().mapped(scales, offsets, groups)
        twin = copy(self)
        twin._weights, twin._offsets = scales[0] * self._weights, scales[0] * self._offsets
        twin._constant = scales[0] * self._constant + offsets[0]
        return twin

    def _by_size(self, place: int, rows: Indices) -> Iterator[Mask]:
        """A part takes queries of one size at a time, and missing fields make sizes differ."""
        sizes, present = self._queries[place].sizes, self._present[0][rows, place]
        for size in [None] if sizes is None else np.unique(sizes[rows]):
            if (chosen := present if sizes is None else present & (sizes[rows] == size)).any():
                yield chosen

    def part_at(self, place: int, pairs: Indices) -> Doubles:
        """One part's share of the scores."""
        out, queries = np.zeros(len(pairs)), self._queries[place]
        for of_size in self._by_size(place, pairs[:, 0]):
            own = pairs[chosen := np.flatnonzero(of_size & self._present[1][pairs[:, 1], place])]
            if queries.sizes is None:
                scores = self._whole[place]
            else:
                rows, own[:, 0] = np.unique(own[:, 0], return_inverse=True)
                scores = self._makers[place](queries.take(rows), self._entries[place])
            out[chosen] = self._weights[place] * scores.at(own, silent) + self._offsets[place]
        return out

    @cached_property
    def _whole(self) -> list[Scores]:
        return [
            make(*sides)
            for make, *sides in zip(self._makers, self._queries, self._entries, strict=True)
        ]

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        out = np.empty(len(pairs), self.dtype)
        for start in range(0, len(pairs), _BLOCK_SCORES // 4):
            some = pairs[block := slice(start, start + _BLOCK_SCORES // 4)]
            out[block] = sum((self.part_at(place, some) for place in self._used), self._constant)
            advance(len(some))
        return out

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        (n_rows, width), step = self.shape, max(_BLOCK_SCORES // max(self.shape[1], 1), 1)
        columns = [np.flatnonzero(has) for has in self._present[1].T]
        # The filler of a missing field is harmless, unless Python has to read it.
        whole = [
            len(own) == width or all(c.dtype.kind != "O" for c in items.columns.values())
            for own, items in zip(columns, self._entries, strict=True)
        ]
        for top in range(0, n_rows if width else 0, step):
            rows = np.arange(top, min(top + step, n_rows))
            block = np.full((len(rows), width), self._constant)
            for place in self._used:
                entries = (
                    self._entries[place]
                    if whole[place]
                    else self._entries[place].take(columns[place])
                )
                for chosen in self._by_size(place, rows):
                    own = sinks.matrix(
                        self._makers[place](self._queries[place].take(rows[chosen]), entries)
                    )
                    own *= self._weights[place]
                    own += self._offsets[place]
                    if not whole[place]:
                        block[np.ix_(chosen, columns[place])] += own
                        continue
                    own *= self._present[1][:, place]
                    block[slice(None) if chosen.all() else chosen] += own
            yield Dense(block, top, 0)
