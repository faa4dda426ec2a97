"""Rows that are exact copies. A few stand for the rest, so that a thousand cost no more."""

from dataclasses import dataclass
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
    turns: Indices
    """For every row, how many of its copies come before it and after its stand-in."""
    in_sources: Array

    @classmethod
    def of(cls, contents: Array, knowledge: Knowledge) -> Self:
        """Two copies show whether copies match. Within a source they cannot, so one will do."""
        asked = np.zeros(len(contents), np.int64)
        asked[knowledge.pairs] = 1 + knowledge.pairs
        keys = np.array([asked, knowledge.labels, knowledge.sources, contents.astype(np.int64)])
        order = np.lexsort(keys)
        firsts = np.r_[True, np.diff(keys[:, order]).any(axis=0)][: len(order)]
        ranks = np.arange(len(order)) - np.flatnonzero(firsts)[np.cumsum(firsts) - 1]
        turns = np.maximum(ranks - (knowledge.sources[order] < 0), 0)
        back = np.argsort(order)
        stand_ins = np.cumsum(turns == 0) - 1
        return cls(order[turns == 0], stand_ins[back], turns[back], knowledge.sources >= 0)

    def spread(self, labels: Indices) -> Indices:
        """From the labels of the kept rows to those of all.

        The second copies in several sources go together as the first do, and so on.
        """
        own = labels[self.stand_ins]
        follows = (self.turns == 0) | (~self.in_sources & (own == labels[self.stand_ins - 1]))
        alone = np.where(self.in_sources, own, len(labels) + self.stand_ins)
        keys = np.where(follows, own, alone + 2 * len(labels) * self.turns)
        return np.unique(keys, return_inverse=True)[1]
