"""Pairs of records, as one table and what is known of it."""

import numpy as np
from numpy.typing import ArrayLike

from cdm._graph.knowledge import Knowledge
from cdm._measures.records.encoding import RecordRows
from cdm._tables.cells import Cells, combinations
from cdm._tables.column import distinct
from cdm._tables.reading import read_records
from cdm._util.labels import check_labels
from cdm._util.types import Mask, Rows
from cdm._util.validation import check_training_shape


def checked_matches(same: ArrayLike | None, n_pairs: int) -> Mask:
    matched = np.ones(n_pairs, bool) if same is None else check_labels(same, n_pairs, "same")
    if not np.isin(matched, [0, 1]).all() or not matched.any():
        raise ValueError(
            "same must be True or 1 for a match and False or 0 otherwise, with some matches."
        )
    return np.asarray(matched == 1)


def rows_of_pairs(
    A: Rows, B: Rows, same: ArrayLike | None
) -> tuple[RecordRows, tuple[str, ...] | None, Knowledge]:
    """An item comes once, or twice if it is its own match."""
    tables = read_records(A, "A"), read_records(B, "B")
    check_training_shape(tables[0].shape, 1)
    left, right = RecordRows.of(tables[0], "A"), RecordRows.of(tables[1], "B")
    if left.shape != right.shape:
        raise ValueError("A and B must have one row each for every pair, with the same columns.")
    if odd := sorted(left.cells.keys() ^ right.cells.keys()):
        raise ValueError(f"B has other columns than A: only one has {odd[:5]}. Pass the same ones.")
    n_pairs, matched = left.shape[0], checked_matches(same, left.shape[0])
    cells = {name: Cells.stacked(own, right.cells[name]) for name, own in left.cells.items()}
    spellings = [np.append(distinct(own.texts)[1], [-1])[own.codes] for own in cells.values()]
    firsts, items = combinations(spellings)
    pairs = firsts[items].reshape(2, -1).T
    twice = np.flatnonzero(pairs[:, 0] == pairs[:, 1])
    pairs[twice, 1] = n_pairs + twice
    kept, pairs = np.unique(pairs, return_inverse=True)
    nothing, pairs = np.full(len(kept), -1), pairs.reshape(-1, 2)
    units = Knowledge(nothing, nothing, pairs, matched).units
    # A chain of matches outweighs one answer against it.
    refused = pairs[~matched & np.not_equal(*units[pairs].T)]
    knowledge = Knowledge(units, nothing, refused, np.zeros(len(refused), bool))
    return RecordRows(cells, (2 * n_pairs, left.shape[1]))[kept], tables[0].names, knowledge
