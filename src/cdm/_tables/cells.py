"""A column as its distinct values, so that each is interpreted only once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from cdm._core.rows.hashed import factorised
from cdm._tables.column import Column
from cdm._tables.text import as_objects, as_texts, for_the_core, holds_lists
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
        return cls(np.concatenate(both), np.concatenate([first.codes, later]), first.place)

    def __getitem__(self, rows: slice | Indices) -> "Cells":
        used, codes = codes_in_use(self.codes[rows])
        return Cells(self.values[used], codes, self.place)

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
        return code_counts(self.codes, len(self.values))

    @cached_property
    def text_counts(self) -> tuple[Array, Indices]:
        """The distinct texts but the empty one, and the rows that have each.

        They are in order of hash, which follows from the texts alone and is quicker than sorting.
        """
        hashes = for_the_core(["", *self.texts]).hashes()
        codes, firsts = factorised(hashes)
        order = 1 + np.argsort(hashes[firsts[1:]])
        counts = np.bincount(codes[1:], self.counts, len(firsts)).astype(np.int64)
        return np.fromiter(self.texts, object, len(self.texts))[firsts[order] - 1], counts[order]


def code_counts(codes: Array, n_values: int) -> Indices:
    """The rows that have each value. Gaps are not counted."""
    return np.bincount(codes + 1, minlength=n_values + 1)[1:]


def codes_in_use(codes: Array) -> tuple[Indices, Array]:
    """The values that some row has, and each row's int32 position among those, or -1."""
    used, places = np.unique(np.append(codes, [-1]), return_inverse=True)
    return used[1:], (places[:-1] - 1).astype(np.int32)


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
    order = np.arange(len(texts)) if len(texts) > _MOST_SORTED else np.argsort(texts)
    for text in left_out:
        counts = counts * (texts != text)
    ends = np.cumsum(counts[order])
    total = int(ends[-1]) if len(order) else 0
    steps = np.linspace(0, total - 1, min(total, _SAMPLED))
    return list(texts[order[np.searchsorted(ends, steps, "right")]])
