"""Entries, or queries, of several items each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdm._engine.items import Items
from cdm._util.types import Doubles, Indices


@dataclass(frozen=True)
class RowSets:
    """Set i is the items ``members[starts[i]:starts[i + 1]]``, of which there is at least one."""

    rows: Items
    members: Indices
    starts: Indices
    log_shares: Doubles | None = None
    """Of each of `rows` in its set, if they are modes. Otherwise the best counts."""

    @classmethod
    def of(cls, sets: "Items | RowSets") -> "RowSets":
        if isinstance(sets, RowSets):
            return sets
        return cls(sets, np.arange(len(sets)), np.arange(len(sets) + 1))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def counts(self) -> Indices:
        return np.diff(self.starts)

    def take(self, which: slice | Indices) -> "RowSets":
        places, starts = spans(self.starts, which)
        return RowSets(self.rows, self.members[places], starts, self.log_shares)

    def gathered(self) -> Items:
        return self.rows.take(self.members)


def starts_of(counts: Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(counts)])


def spans(starts: Indices, which: slice | Indices) -> tuple[Indices, Indices]:
    """Every place in some runs, one run after another, and where each run then starts."""
    first = starts[:-1][which]
    counts = starts[1:][which] - first
    new_starts = starts_of(counts)
    return np.arange(new_starts[-1]) + np.repeat(first - new_starts[:-1], counts), new_starts


def runs(starts: Indices, budget: int) -> Iterator[slice]:
    """Consecutive sets with about ``budget`` rows in all; one set may exceed it alone."""
    first = 0
    while first < len(starts) - 1:
        stop = max(int(np.searchsorted(starts, starts[first] + budget, "right")) - 1, first + 1)
        yield slice(first, stop)
        first = stop
