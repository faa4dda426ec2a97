"""The query side of a scan, in batches that a scorer can take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cdm._engine.items import Items
from cdm._index.row_sets import RowSets
from cdm._util.types import Array, Indices


@dataclass(frozen=True)
class Queries:
    count: int
    take: Callable[[slice | Indices], Items | RowSets]
    """Encodes some of them, or picks them out."""
    size_groups: Array | None = None
    """Which of them are sets of one size, if there are several sizes."""

    @classmethod
    def of(cls, sets: Items | RowSets) -> "Queries":
        return cls(len(sets), sets.take, sets.size_groups()[1] if isinstance(sets, Items) else None)

    def batches(self, step: int) -> Iterator[tuple[Indices, Items | RowSets]]:
        """Positions and queries, at most ``step`` at a time and all of one size."""
        if (groups := self.size_groups) is None:
            for start in range(0, self.count, step):
                block = slice(start, min(start + step, self.count))
                yield np.arange(block.start, block.stop), self.take(block)
            return
        order = np.argsort(groups, kind="stable")
        for members in np.split(order, np.cumsum(np.bincount(groups))[:-1]):
            for start in range(0, len(members), step):
                yield members[start : start + step], self.take(members[start : start + step])
