"""Rows that are exact copies. A few stand for the rest, so that a thousand cost no more."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cdm._graph.knowledge import Knowledge
from cdm._util.types import Array, Indices


@dataclass(frozen=True)
class Copies:
    kept: Indices
    """The rows that are compared, in an order that follows from their contents alone."""
    stand_ins: Indices
    """For every row, the place among those of itself or of a copy."""
    given: Knowledge
    """Of every row."""

    @classmethod
    def of(cls, contents: Array, knowledge: Knowledge) -> Self:
        """Two copies show whether copies match. Within a source they cannot, so one will do."""
        asked = np.zeros(len(contents), np.int64)
        asked[knowledge.pairs] = 1 + knowledge.pairs
        told = [
            own for own in (asked, knowledge.labels, knowledge.sources) if (own != own[:1]).any()
        ]
        keys = np.array([*told, contents.astype(np.int64)])
        order = _ordered(keys)
        stand_ins = np.empty(len(order), np.int64)
        compared = _ranks(keys[:, order]) <= (knowledge.sources[order] < 0)
        stand_ins[order] = np.cumsum(compared) - 1
        return cls(order[compared], stand_ins, knowledge)

    @property
    def knowledge(self) -> Knowledge:
        """Of the kept rows. One that stands for several of a source may have several matches."""
        known = self.given.of_rows(self.kept)
        return replace(known, sources=np.where(np.bincount(self.stand_ins) > 1, -1, known.sources))

    def spread(self, labels: Indices) -> Indices:
        """From the labels of the kept rows to those of all.

        A cluster's first rows in each source go together, then its second ones, and so on.
        """
        own, given, rows = labels[self.stand_ins], self.given, np.arange(len(self.stand_ins))
        unmatched = (self.kept[self.stand_ins] != rows) & (own != labels[self.stand_ins - 1])
        known = (given.labels >= 0) | np.isin(rows, given.pairs)
        counts = np.bincount(self.stand_ins)[self.stand_ins]
        turns = (unmatched & (given.sources < 0)) * (len(rows) + rows)
        dealt = np.flatnonzero((given.sources >= 0) & (np.bincount(own, counts > 1)[own] > 0))
        keys = np.array(
            [self.stand_ins[dealt], -counts[dealt], ~known[dealt], given.sources[dealt], own[dealt]]
        )
        order = np.lexsort(keys)
        turns[dealt[order]] = _ranks(keys[3:, order])
        return np.unique(turns * len(labels) + own, return_inverse=True)[1] if turns.any() else own


def _ordered(keys: Array) -> Indices:
    """As `lexsort`, and several times as fast where the last key seldom ties."""
    order = np.argsort(keys[-1])
    equal = np.diff(keys[-1][order]) == 0
    tied = np.flatnonzero(np.r_[equal, False] | np.r_[False, equal])
    rows = np.sort(order[tied])
    order[tied] = rows[np.lexsort(keys[:, rows])]
    return order


def _ranks(keys: Array) -> Indices:
    """Of each column within its run of equal columns."""
    firsts = np.r_[True, np.diff(keys).any(axis=0)][: keys.shape[1]]
    return np.asarray(np.arange(len(firsts)) - np.flatnonzero(firsts)[np.cumsum(firsts) - 1])
