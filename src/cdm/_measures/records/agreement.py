"""The model of agreement, field by field, and the pairs that it is learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cdm._core.rows.dependence import Evidence
from cdm._core.text.comparators import Comparer
from cdm._engine.threads import threads_for
from cdm._measures.records.levels import EQUAL, N_LEVELS, UNLIKE
from cdm._util.progress import Advance
from cdm._util.types import Array, Doubles, Floats, Indices

_CELLS_A_SLAB = 2**21


@dataclass(frozen=True)
class Compared:
    """What the comparators say of some pairs."""

    levels: Array
    """``(pairs, fields)``, as are the next two."""
    likeness: Floats
    chances: Floats
    sums: Floats

    @classmethod
    def of(cls, comparer: Comparer, pairs: Indices, advance: Advance) -> Self:
        step = _CELLS_A_SLAB // (comparer.n_fields + 1) + 1
        shapes = comparer.outcomes(pairs[:0], 1)
        whole: list[Array] = [np.empty((len(pairs), *own.shape[1:]), own.dtype) for own in shapes]
        for start in range(0, len(pairs), step):
            some = pairs[start : start + step]
            threads = threads_for(2000 * len(some) * comparer.n_fields)
            parts: tuple[Array, ...] = comparer.outcomes(some, threads)
            for own, part in zip(whole, parts, strict=True):
                own[start : start + step] = part
            advance(len(some))
        return cls(*whole)

    def __getitem__(self, which: Indices) -> "Compared":
        return Compared(*(own[which] for own in vars(self).values()))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(own).values() for own in parts), strict=True)))

    def counts(self, weights: Floats | None = None) -> Doubles:
        """``(fields, levels)``: the pairs at each level."""
        each = [np.bincount(column, weights, N_LEVELS) for column in self.levels.T]
        return np.array(each, np.float64).reshape(-1, N_LEVELS)


@dataclass(frozen=True)
class Agreement:
    """The rates of each level among matches and strangers, as `Evidence` takes them."""

    same: Doubles
    different: Doubles
    linked: Array
    rates: Array

    @classmethod
    def independent(cls, same: Doubles, different: Doubles) -> Self:
        """From the rates of the levels that are not missing."""
        rates = [np.column_stack([own, np.ones(len(own))]) for own in (same, different)]
        # Even where matches are seldom equal, no near miss may count for more than equality.
        rates[0][:, EQUAL] = np.maximum(
            same[:, EQUAL], 1.1 * same[:, EQUAL + 1 : UNLIKE].max(axis=1)
        )
        return cls(rates[0], rates[1], np.empty(0, np.int32), np.empty((0, 0, 3), np.float32))

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.same, self.different, self.linked, self.rates)

    def __getstate__(self) -> dict[str, Array]:
        return {name: own for name, own in vars(self).items() if name != "evidence"}

    def nats(self, compared: Compared) -> Floats:
        threads = threads_for(100 * compared.levels.size)
        return self.evidence.of(compared.levels, compared.chances, threads)
