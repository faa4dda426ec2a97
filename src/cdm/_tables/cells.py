"""A column as its distinct values, so that each is interpreted only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cdm._tables.column import Column
from cdm._tables.text import as_objects, as_texts, holds_lists
from cdm._util.types import Array, Indices

# Enough rows to tell what most of a column is like, to about a hundredth.
_SAMPLED = 2000


@dataclass(frozen=True)
class Cells:
    values: Array
    codes: Array
    """Each row's int32 position in `values`, or -1 for a gap."""
    place: str
    """How an error refers to them."""

    @classmethod
    def of(cls, column: Column) -> Self:
        return cls(*column.factorised(), column.place)

    @classmethod
    def gaps(cls, n_rows: int) -> Self:
        return cls(np.empty(0, object), np.full(n_rows, -1, np.int32), "")

    @classmethod
    def stacked(cls, first: "Cells", second: "Cells") -> Self:
        """The rows of one and then of the other. No value changes, whatever their types."""
        both = first.values, second.values
        if first.values.dtype != second.values.dtype:
            both = as_objects(first.values), as_objects(second.values)
        later = np.where(second.codes < 0, -1, second.codes + np.int32(len(first.values)))
        return cls(np.concatenate(both), np.concatenate([first.codes, later]), first.place)

    def __getitem__(self, rows: slice | Indices) -> "Cells":
        used, codes = np.unique(np.append(self.codes[rows], -1), return_inverse=True)
        return Cells(self.values[used[1:]], (codes[:-1] - 1).astype(np.int32), self.place)

    @cached_property
    def holds_lists(self) -> bool:
        return holds_lists(self.values)

    @cached_property
    def texts(self) -> list[str]:
        """One for each value."""
        return as_texts(self.values, self.place)

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]


def combinations(codes: Sequence[Array]) -> tuple[Indices, Array]:
    """One row for each distinct combination of several columns' codes, and every row's among those."""
    joint = np.zeros(len(codes[0]), np.int64)
    for own in codes:
        keys = joint * (int(own.max(initial=0)) + 2) + own + 1
        _, rows, joint = np.unique(keys, return_index=True, return_inverse=True)
    return rows, joint.astype(np.int32)


def sample_of(cells: Cells, left_out: Sequence[str] = ()) -> list[str]:
    """The texts of some rows that have one. It does not depend on the order of the rows."""
    texts, skipped = cells.texts, {"", *left_out}
    order = sorted(
        (i for i, text in enumerate(texts) if text not in skipped), key=texts.__getitem__
    )
    ends = np.cumsum(cells.counts[order])
    total = int(ends[-1]) if order else 0
    steps = np.linspace(0, total - 1, min(total, _SAMPLED))
    return [texts[order[place]] for place in np.searchsorted(ends, steps, "right")]
