"""A column as its distinct values, so that each is interpreted only once."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np

from cdm._tables.column import Column, distinct
from cdm._tables.text import as_objects, as_texts, holds_lists
from cdm._util.types import Array, Indices

# Enough rows to tell what most of a column is like, to about a hundredth.
_SAMPLED = 2000
# A sample of sorted texts is spread more evenly, which is worth the time for so many.
_MOST_SORTED = 50_000


@dataclass(frozen=True)
class Cells:
    values: Array
    codes: Array
    """Each row's int32 position in `values`, or -1 for a gap."""
    place: str
    """How an error refers to them."""
    are_distinct: bool = True
    kept: dict[Any, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """What readers have made of them."""

    @classmethod
    def of(cls, column: Column) -> Self:
        """The column keeps them, so that a fit and the grouping after it read it once."""
        if cls not in column.kept:
            column.kept[cls] = cls(*column.factorised(), column.place)
        cells: Self = column.kept[cls]
        return cells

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
        return cls(np.concatenate(both), np.concatenate([first.codes, later]), first.place, False)

    def __getitem__(self, rows: slice | Indices) -> "Cells":
        used, codes = np.unique(np.append(self.codes[rows], -1), return_inverse=True)
        return Cells(
            self.values[used[1:]], (codes[:-1] - 1).astype(np.int32), self.place, self.are_distinct
        )

    @cached_property
    def holds_lists(self) -> bool:
        return holds_lists(self.values)

    @cached_property
    def texts(self) -> list[str]:
        """One for each value."""
        return as_texts(self.values, self.place)

    def row_texts(self, rows: slice | Indices = slice(None)) -> Array:
        """One for each of these rows, and an empty one for a gap."""
        return np.asarray(np.array([*self.texts, ""], object)[self.codes[rows]])

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    @cached_property
    def text_counts(self) -> tuple[Array, Indices]:
        """The distinct texts but the empty one, and the rows that have each."""
        if (
            self.values.dtype.kind == "O"
            and self.texts == self.values.tolist()
            and self.are_distinct
        ):
            return self.values[given := self.values != ""], self.counts[given]
        texts, codes = distinct(["", *self.texts])
        counts = np.bincount(codes[1:], self.counts, len(texts)).astype(np.int64)
        return np.fromiter(texts, object, len(texts))[1:], counts[1:]

    @cached_property
    def _scrambled(self) -> Indices:
        """An order of those that follows from the texts alone, and is far quicker than sorting."""
        encoded = map(str.encode, self.text_counts[0].tolist(), repeat("utf-8"), repeat("replace"))
        return np.argsort(np.fromiter(map(zlib.crc32, encoded), np.uint32))


def combinations(codes: Sequence[Array]) -> tuple[Indices, Array]:
    """One row for each distinct combination of the columns' codes, and each row's among those."""
    joint = np.zeros(len(codes[0]), np.int64)
    for own in codes:
        keys = joint * (int(own.max(initial=0)) + 2) + own + 1
        _, rows, joint = np.unique(keys, return_index=True, return_inverse=True)
    return rows, joint.astype(np.int32)


def sample_of(cells: Cells, left_out: Sequence[str] = ()) -> list[str]:
    """The texts of some rows that have one. It does not depend on the order of the rows."""
    texts, counts = cells.text_counts
    order = cells._scrambled if len(texts) > _MOST_SORTED else np.argsort(texts)
    for text in left_out:
        counts = counts * (texts != text)
    ends = np.cumsum(counts[order])
    total = int(ends[-1]) if len(order) else 0
    steps = np.linspace(0, total - 1, min(total, _SAMPLED))
    return list(texts[order[np.searchsorted(ends, steps, "right")]])
