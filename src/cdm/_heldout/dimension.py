"""In how many directions the rows of a class vary, as a measure's scores show them."""

from collections.abc import Callable

import numpy as np

from cdm._heldout.sampler import positions_in_class
from cdm._util.types import Floats, Indices

# Enough to tell 3 directions from 30, which is all that matters.
_ROWS_A_CLASS, _MOST_ROWS = 20, 200


def concentration(score: Callable[[Indices, Indices], Floats], codes: Indices) -> float:
    """One over that number, by the participation ratio of the scores less their class means."""
    rows = np.flatnonzero(positions_in_class(codes) < _ROWS_A_CLASS)
    rows = rows[np.bincount(codes)[codes[rows]] > 1]
    rows = rows[np.argsort(codes[rows], kind="stable")][:_MOST_ROWS]
    same = codes[rows, None] == codes[rows]
    degrees = len(rows) - len(np.unique(codes[rows]))
    if degrees < 2:
        return 1.0
    centring = np.eye(len(rows)) - same / same.sum(axis=1)
    with np.errstate(all="ignore"):
        products = centring @ score(rows[:, None], rows[:, None]) @ centring
        shares = products / np.trace(products)
        # A sample looks more concentrated than its source, by one over its size.
        estimate = (degrees * np.vdot(shares, shares.T) - 1) / (degrees - 1)
    # Nor can it show many more directions than it has rows.
    return float(np.clip(np.nan_to_num(estimate), 1 / (4 * degrees), 1))
