"""How far down its lists a query must go for a recall, as learnt from sampled queries.

A query whose first lists gave it good neighbours can stop early. So it visits the lists from the
height ``slope * h + intercept`` up, where h is that of its k-th neighbour so far. Each rule must
reach its recall on two kinds of query: entries, and random mixtures of entries. The mixtures lie
between the lists, as queries of unseen classes do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._util.types import Doubles, Indices

KS = (1, 4, 10, 16, 32, 100, 256)
_RECALLS = (0.5, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995)
_SLOPES = (0, 0.2, 0.35, 0.5, 0.65, 0.8, 1, 1.3)
_STANDARD_ERRORS = 1.5
_COST_OF_MIXTURES = 0.1
# Beyond this share of the entries, a scan of all is as quick.
_MOST_VISITED = 0.7


@dataclass(frozen=True)
class Evidence:
    """What one kind of query showed for one k, as heights."""

    floors: Doubles
    """``(n,)`` of the k-th neighbour in the first lists."""
    neighbours: Doubles
    """``(n, c)`` of the lists of the true neighbours."""
    entries: Doubles
    """``(n, e)`` of the lists of random entries."""

    def margins(self, heights: Doubles, slope: float) -> Doubles:
        """The highest intercept under which each list is visited."""
        surely = (heights >= 0) | np.isinf(self.floors)[:, None]
        rises = slope * np.where(np.isinf(self.floors), 0, self.floors)
        return np.where(surely, np.inf, heights - rises[:, None])

    def intercepts(self, slope: float) -> Doubles:
        """For each recall, allowing for the chance in this sample."""
        margins, wanted = self.margins(self.neighbours, slope), np.array(_RECALLS)
        ordered = np.sort(margins, axis=None)

        def at(recalls: Doubles) -> Doubles:
            return np.asarray(ordered[((1 - recalls).clip(0) * len(ordered)).astype(np.int64)])

        by_query = (margins >= at(wanted)[:, None, None]).mean(axis=2)
        return at(wanted + _STANDARD_ERRORS * by_query.std(axis=1) / np.sqrt(len(margins)))

    def visited(self, slope: float, intercepts: Doubles) -> Doubles:
        ordered = np.sort(self.margins(self.entries, slope), axis=None)
        return np.asarray(1 - np.searchsorted(ordered, intercepts) / len(ordered))


@dataclass(frozen=True)
class Rule:
    k: int
    slope: float
    intercept: float
    visited: float
    """The share of the entries that a typical query visits."""

    def lowest(self, heights: Doubles) -> Doubles:
        finite = np.isfinite(heights)
        return np.where(finite, self.slope * np.where(finite, heights, 0) + self.intercept, -np.inf)


@dataclass(frozen=True)
class Rules:
    ks: Indices
    recalls: Doubles
    table: Doubles
    """``(ks, recalls, 3)``: a slope, an intercept, and the share visited."""
    usual_heights: Doubles
    """``(ks,)`` of an entry's k-th neighbour."""

    @classmethod
    def learnt(cls, by_k: Sequence[tuple[Evidence, Evidence]]) -> Self:
        table = np.array([_cheapest(*kinds) for kinds in by_k])
        heights = np.array([np.median(entries.floors) for entries, _ in by_k])
        return cls(np.array(KS), np.array(_RECALLS), table, heights)

    def find(self, k: float, recall: float) -> Rule | None:
        """One for at least this k and this recall. None if a scan of all is better."""
        row, column = self.ks.searchsorted(k), self.recalls.searchsorted(recall - 1e-9)
        if row == len(self.ks) or column == len(self.recalls):
            return None
        rule = Rule(int(self.ks[row]), *self.table[row, column].tolist())
        return rule if rule.visited < _MOST_VISITED else None


def _cheapest(entries: Evidence, mixtures: Evidence) -> Doubles:
    options, costs = [], []
    for slope in _SLOPES:
        intercepts = np.minimum(entries.intercepts(slope), mixtures.intercepts(slope)).clip(max=1e6)
        shares = entries.visited(slope, intercepts)
        options.append(np.column_stack([np.full(len(shares), slope), intercepts, shares]))
        costs.append(shares + _COST_OF_MIXTURES * mixtures.visited(slope, intercepts))
    return np.asarray(np.array(options)[np.argmin(costs, axis=0), np.arange(len(_RECALLS))])
