"""The share of a collection's pairs that match, from the scores of the likely ones."""

import numpy as np
from scipy.special import expit, logit

from cdm._util.types import Array, Floats

# The expected count of matches weighs this much against the count that the scores show. With
# none, weak scores let the estimate run to zero; with more, it does not follow a new collection.
_ANCHOR = 0.1


def share_of_matches(
    scores: Floats, n_possible: float, expected: float, counts: Array | None = None
) -> float:
    """By EM. All pairs that have no score are taken to be no match; a score may have a count."""
    levels = scores
    if counts is None:
        levels, counts = np.unique_counts(scores[scores > -10].round(2))
    n_matches = expected + 1
    for _ in range(50):
        share = min(n_matches / (n_possible + 4), 0.5)
        seen = float(np.dot(counts, expit(levels + logit(share))))
        n_matches = 1 + (seen + _ANCHOR * (expected + 1)) / (1 + _ANCHOR)
    return float(share)
