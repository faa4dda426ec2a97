"""Cells that lie far beyond the rest of their column, such as a -99 that stands for "missing"."""

import numpy as np

from cdm._util.types import Array, Doubles, Indices

# A wild cell is this many times as far from the median as any cell before the gap.
_GAP = 8
# In a column of small spread it may do no harm, unless it is this many times as far.
_HARMFUL_GAP = 100
_ORDINARY_SHARE = 0.8
_LEAST_VALUES = 20
_SAMPLE = 1024


def column_extremes(rows: Array) -> Doubles:
    """``(2, d)``: the least and the greatest value of each column."""
    return np.array([rows.min(axis=0), rows.max(axis=0)], np.float64)


def wild_rows(rows: Array, codes: Indices, sample: Indices) -> tuple[Indices, Indices]:
    """The rows that hold such a cell, the wildest first, and that cell's column."""
    centre, limit = _limits(np.asarray(rows[sample[:: len(sample) // _SAMPLE + 1]], np.float64))
    beyond = (np.abs(column_extremes(rows) - centre) > limit).any(axis=0)
    sizes = np.bincount(codes)[codes]
    excess, columns = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    for column in np.flatnonzero(beyond):
        own = np.abs(np.asarray(rows[:, column], np.float64) - centre[column]) / limit[column]
        wild = own > 1
        # Where most of a class lies out there, that is what the class is like.
        typical = wild & (sizes > 1) & (2 * np.bincount(codes, wild)[codes] > sizes)
        if 2 * typical.sum() <= (wild & (sizes > 1)).sum():
            worse = wild & ~typical & (own > excess)
            excess[worse], columns[worse] = own[worse], column
    found = np.flatnonzero(excess)
    found = found[np.argsort(-excess[found], kind="stable")]
    return found, columns[found]


def _limits(sample: Doubles) -> tuple[Doubles, Doubles]:
    """Each column's median, and the distance from it beyond which a cell is wild."""
    columns = np.sort(np.ascontiguousarray(sample.T))
    centre = columns[:, len(sample) // 2]
    gaps = np.sort(np.abs(columns - centre[:, None]))
    # In a sparse column, most cells are the median itself and say nothing of its scale.
    counts = np.count_nonzero(gaps, axis=1)
    first = len(sample) - (1 - _ORDINARY_SHARE) * counts
    last = np.c_[gaps[:, 1:] / _GAP > gaps[:, :-1], np.ones(len(gaps), bool)]
    last &= np.arange(1, len(sample) + 1) >= first[:, None]
    reach, known = gaps[np.arange(len(gaps)), last.argmax(axis=1)], counts >= _LEAST_VALUES
    if not known.any():
        return centre, np.full(len(centre), np.inf)
    reach[~known] = reach[known].max()
    return centre, np.clip(np.median(reach[known]), _GAP * reach, _HARMFUL_GAP * reach)
