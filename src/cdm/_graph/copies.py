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
        keys = np.array([asked, knowledge.labels, knowledge.sources, contents.astype(np.int64)])
        order = np.lexsort(keys)
        compared = _ranks(keys[:, order]) <= (knowledge.sources[order] < 0)
        return cls(order[compared], (np.cumsum(compared) - 1)[np.argsort(order)], knowledge)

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
        order = np.lexsort((self.stand_ins, -counts, ~known, given.sources, own))
        turns = _ranks(np.array([own, given.sources])[:, order])[np.argsort(order)]
        turns = np.where(given.sources >= 0, turns, unmatched * (len(rows) + rows))
        return np.unique(turns * len(labels) + own, return_inverse=True)[1]


def _ranks(keys: Array) -> Indices:
    """Of each column within its run of equal columns."""
    firsts = np.r_[True, np.diff(keys).any(axis=0)][: keys.shape[1]]
    return np.arange(len(firsts)) - np.flatnonzero(firsts)[np.cumsum(firsts) - 1]
