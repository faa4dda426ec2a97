"""How well a matrix of scores serves verification and nearest-neighbour search, for any measure."""

import numpy as np

from cdm._calibration.roc import ScoreCounts
from cdm._heldout.sampler import Fold, positions_in_class, rows_a_class
from cdm._util.types import Doubles, Floats, Indices, Mask

# Added to the equal error rate, the Cllr and the nearest-neighbour error before their logarithms
# are compared, so that a handful of trials cannot decide.
FLOORS = np.array([0.002, 0.008, 0.01])
_MAX_ROWS = 600
_MIN_ROWS_A_CLASS = 4
_MAX_THRESHOLDS = 1000


def log_errors(same: Mask, scores: Doubles) -> Doubles:
    """The floored logarithms of the equal error rate and the Cllr of listed trials."""
    counts = ScoreCounts.from_trials(same, scores)
    return np.asarray(np.log(np.array([counts.eer(), counts.cllr()]) + FLOORS[:2]))


class Judge:
    """Judges scores between a bounded subset of a fold's rows, `rows`, which index the fold's."""

    def __init__(self, fold: Fold) -> None:
        sizes = np.bincount(fold.codes)
        quota = max(_MIN_ROWS_A_CLASS, rows_a_class(sizes, _MAX_ROWS, int(sizes.max())))
        self.rows = np.flatnonzero(positions_in_class(fold.codes) < quota)[:_MAX_ROWS]
        self._codes = fold.codes[self.rows]
        self.n_classes = len(np.unique(self._codes))
        same = self._codes[:, None] == self._codes
        self._same = np.flatnonzero(np.triu(same, 1))
        self._different = np.flatnonzero(np.triu(~same, 1))
        self._has_match = same.sum(axis=1) > 1

    def errors(self, scores: Floats) -> Doubles:
        """Return the equal error rate, the minimum Cllr and the nearest-neighbour error.

        `scores` is symmetric, and its diagonal is overwritten.
        """
        errors = self.detection_errors(*self.trials(scores))
        np.fill_diagonal(scores, -np.inf)
        wrong = self._codes[scores.argmax(axis=1)] != self._codes
        return np.append(errors, wrong[self._has_match].mean())

    def trials(self, scores: Floats) -> tuple[Floats, Floats]:
        return scores.take(self._same), scores.take(self._different)

    @staticmethod
    def detection_errors(same: Floats, different: Floats) -> Doubles:
        """The equal error rate and the minimum Cllr. ``different`` is sorted in place."""
        # The ROC hull has its corners only at same-class scores, so those are the bins.
        same = np.sort(same)
        thresholds = same[:: -(-len(same) // _MAX_THRESHOLDS)]
        different.sort()

        def histogram(ascending: Floats) -> Indices:
            return np.diff(np.searchsorted(ascending, thresholds), prepend=0, append=len(ascending))

        counts = ScoreCounts(
            np.arange(len(thresholds) + 1.0), histogram(same), histogram(different)
        )
        return np.array([counts.eer(), counts.min_cllr()])
