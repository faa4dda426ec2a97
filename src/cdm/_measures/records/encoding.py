"""From a table's cells to the packed records that the core compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdm._core.text.comparators import Comparer
from cdm._core.text.packing import Packer
from cdm._core.text.records import KINDS, Records
from cdm._engine.threads import in_threads, threads_for
from cdm._measures.records.fields import Field, Values
from cdm._measures.records.rarity import Rarity
from cdm._tables.cells import Cells
from cdm._tables.reading import Table
from cdm._util.types import Array, Doubles, Indices

MOST_COLUMNS = 2000


@dataclass(frozen=True)
class RecordRows:
    """Checked rows: the cells of each column, by name."""

    cells: dict[str, Cells]
    shape: tuple[int, int]
    # They are in memory, and each block would read its distinct values anew.
    encodes_at_once = True

    @classmethod
    def of(cls, table: Table, name: str) -> Self:
        if table.shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"{name} has {table.shape[1]:,} columns, and the limit for records is "
                f"{MOST_COLUMNS:,}. Put an embedding into one column, or drop some."
            )
        both = zip(column_names(table), table.columns, strict=True)
        return cls({title: Cells.of(column) for title, column in both}, table.shape)

    def __getitem__(self, which: slice | Indices) -> "RecordRows":
        if isinstance(which, slice) and range(self.shape[0])[which] == range(self.shape[0]):
            return self
        count = len(range(self.shape[0])[which] if isinstance(which, slice) else which)
        return RecordRows({n: own[which] for n, own in self.cells.items()}, (count, self.shape[1]))


def column_names(table: Table) -> list[str]:
    """A column without one goes by its position."""
    return [str(i if own.name is None else own.name) for i, own in enumerate(table.columns)]


def packer(values: Sequence[Values], rarities: Sequence[Rarity], n_rows: int) -> Packer:
    fields = list(in_threads(lambda f: rarities[f].weighed(values[f]), range(len(values)), n_rows))
    return Packer(fields, n_rows, threads_for(300 * n_rows * len(fields)))


def contents(values: Sequence[Values], n_rows: int) -> Array:
    """A hash of each row."""
    hashes = np.zeros(n_rows, np.uint64)
    for own in values:
        hashes ^= hashes >> np.uint64(29)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes += own.row_hashes
    return hashes


def kind_codes(fields: Sequence[Field]) -> Array:
    return np.array([KINDS[field.kind] for field in fields], np.int32)


def comparer(
    sides: tuple[Records, Records], fields: Sequence[Field], relevance: Doubles, unit: float
) -> Comparer:
    steps = np.array([field.step for field in fields], np.float64)
    return Comparer(*sides, kind_codes(fields), steps, relevance, unit)


@dataclass(frozen=True)
class Encoder:
    """Of one table, at one guess of how rare its values are."""

    fields: Sequence[Field]
    values: Sequence[Values]
    rarities: Sequence[Rarity]
    unit: float

    def records(self, needed: Indices | None = None) -> Records:
        """One a row. Those that are not needed are left empty."""
        values, n_rows = self.values, len(self.values[0].codes)
        if needed is not None:
            rows = np.flatnonzero(np.bincount(needed.ravel()))
            values = list(in_threads(lambda own: own.only(rows), values, len(rows)))
        return packer(values, self.rarities, n_rows).sharing()

    def comparer(self, records: Records, relevance: Doubles) -> Comparer:
        return comparer((records, records), self.fields, relevance, self.unit)
