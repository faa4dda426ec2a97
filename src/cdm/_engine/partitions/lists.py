"""The entries that one search looks at, by the lists that they are in."""

from dataclasses import dataclass

import numpy as np

from cdm._core.walk import lists
from cdm._core.walk.batch import Batch
from cdm._engine.bilinear import Term
from cdm._engine.compiled import once
from cdm._engine.partitions.blocks import Blocks
from cdm._engine.partitions.centres import Centres
from cdm._engine.scores import SLAB_WORK
from cdm._util.progress import Advance
from cdm._util.types import Array, Indices


@dataclass(frozen=True, eq=False)
class Lists:
    centres: Centres
    blocks: Blocks
    n_columns: int
    columns: Array
    """Of each slot, or -1."""
    sizes: Indices
    loose: Indices
    """The columns that are in no list, and that every query meets."""

    @classmethod
    def of(
        cls, centres: Centres, blocks: Blocks, n_stored: int, outdated: Indices, rows: Indices
    ) -> "Lists":
        """Of the first ``n_stored`` entries, all but the ``outdated`` have sketches."""
        is_listed = rows < n_stored
        if len(outdated):
            is_listed &= ~np.isin(rows, outdated)
        listed = np.flatnonzero(is_listed)
        if len(listed) == n_stored and (rows[:n_stored] == np.arange(n_stored)).all():
            columns = blocks.rows
        else:
            column_of = np.full(n_stored + 1, -1, np.int32)
            column_of[rows[listed]] = listed
            columns = column_of[blocks.rows]
        filled = np.append([0], np.count_nonzero(columns.reshape(-1, lists.BLOCK) >= 0, axis=1))
        sizes = np.diff(filled.cumsum()[blocks.starts])
        return cls(centres, blocks, len(rows), columns, sizes, np.flatnonzero(~is_listed))

    def compiled(self, term: Term) -> lists.Lists:
        """For any term of the entries that these lists were made for."""

        def compute() -> lists.Lists:
            own = self.centres, self.blocks, self.n_columns, self.columns, self.sizes, self.loose
            if (groups := term.groups) is None:
                return lists.Lists(*own)
            return lists.Lists(*own, groups[self.blocks.rows], int(np.bincount(groups).argmax()))

        return once(self, "lists", compute)


def walked(batch: Batch, advance: Advance) -> Batch:
    """Run it to the end, in steps that are short enough for Ctrl-C. It advances by queries."""
    done = 0
    while done < len(batch.scores):
        earlier, done = done, batch.run(SLAB_WORK)
        advance(done - earlier)
    return batch
