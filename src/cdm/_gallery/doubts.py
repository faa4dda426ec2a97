"""Noticing that the rows of a label are not what ``pool="set"`` takes them for."""

import numpy as np

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._gallery.modes import Pairs
from cdm._heldout.sampler import positions_in_class
from cdm._util.types import Indices

_LABELS_JUDGED, _ROWS_JUDGED = 16, 16
_LEAST_ROWS, _LEAST_PAIRS = 4, 90
# Of the pairs within the worst label of real data, about half score below -1.
_STRANGERS_IN_ONE, _STRANGERS_IN_ALL = 0.7, 0.45
_TELLING = 1.0

COPIES = "are copies of each other, and each counts as fresh evidence"
SEVERAL = "are not of one class, and are averaged into something like none of them"


def doubt_about(scorer: Scorer, rows: Items, slots: Indices) -> tuple[int, str] | None:
    """A slot and what is wrong with its rows, from a sample."""
    distinct, codes, sizes = np.unique(slots, return_inverse=True, return_counts=True)
    judged = np.argsort(-sizes, kind="stable")[:_LABELS_JUDGED]
    if not len(judged := np.sort(judged[sizes[judged] >= _LEAST_ROWS])):
        return None
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(codes, judged)))
    chosen = chosen[positions_in_class(codes[chosen]) < _ROWS_JUDGED]
    chosen, sizes = chosen[np.argsort(codes[chosen])], sizes[judged].clip(max=_ROWS_JUDGED)
    pairs = Pairs.within(scorer, rows.take(chosen), sizes)
    label = np.arange(len(sizes)).repeat(sizes)
    originals = np.bincount(label, pairs.originals(sizes, exact=True) == np.arange(len(label)))
    # Where a row says little, equal rows are ordinary.
    telling = np.bincount(label, pairs.with_itself) > _TELLING * sizes
    if (copied := telling & (3 * originals <= sizes)).any():
        return int(distinct[judged[copied.argmax()]]), COPIES
    strangers, n_pairs = np.bincount(label[pairs.first], pairs.scores < -1), sizes * (sizes - 1)
    in_one = ((strangers > _STRANGERS_IN_ONE * n_pairs) & (n_pairs >= _LEAST_PAIRS)).any()
    in_all = (
        strangers.sum() > _STRANGERS_IN_ALL * n_pairs.sum() >= 2 * _STRANGERS_IN_ALL * _LEAST_PAIRS
    )
    # A measure that is overconfident calls many true matches strangers.
    if (in_one or in_all) and not scorer.needs_calibration:
        return int(distinct[judged[np.argmax(strangers / n_pairs)]]), SEVERAL
    return None


def repeated(before: Items, after: Items, slots: Indices) -> tuple[int, str] | None:
    """For rows that come a few at a time: an entry that grew, and whose mean did not move."""
    if "vector" not in after.columns or not after["vector"].size:
        return None
    moves, sizes = np.abs(after["vector"] - before["vector"]), np.abs(before["vector"])
    still = (moves.sum(axis=1) < 1e-6 * sizes.sum(axis=1)) & (after.counts() >= _LEAST_ROWS)
    return (int(slots[still.argmax()]), COPIES) if still.any() else None
