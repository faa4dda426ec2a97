"""Held-out classes: a deterministic split of bounded size, for any measure.

Nothing here depends on the order of the rows or on which code a class has. Both are put in the
order of a key that is a function of the row alone, and then shuffled with a fixed seed.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from cdm._engine.blocks import row_blocks
from cdm._util.types import Array, Doubles, Indices

# Two classes to learn from and two to compare.
MIN_CLASSES = 4
_MAX_CLASSES_A_FOLD = 250
_MAX_ROWS_A_CLASS = 30
_MAX_ROWS_A_FOLD = 3000


@dataclass(frozen=True)
class Fold:
    """Classes to leave out of training, and a sample of their rows to score."""

    classes: Indices
    """The codes to leave out."""
    rows: Indices
    """Indices of the sample, class by class, shuffled within each class."""
    codes: Indices
    """The class of each of `rows`, as an index into `classes`."""


def check_class_sizes(sizes: Indices) -> None:
    """Refuse labels from which no prior over classes can be learnt."""
    if np.count_nonzero(sizes) < 2:
        raise ValueError(
            "y has only 1 class, so nothing shows how classes differ. Pass at least two classes."
        )
    if sizes.max() < 2:
        raise ValueError(
            "Every class in y has one row, so nothing shows how a class varies. "
            "Pass two rows or more for some classes."
        )


def report_too_few_classes(calibrate: str | bool, fallback: str, stacklevel: int) -> None:
    """An error if calibration was demanded; otherwise a warning of what happens instead."""
    cause = (
        f"y has too few classes to hold some out: that takes {MIN_CLASSES}, "
        "two of them with more than one row."
    )
    if calibrate and calibrate != "auto":
        raise ValueError(f"calibrate=True is impossible. {cause} Pass calibrate=False.")
    warnings.warn(
        f"{cause} {fallback}, so probabilities may be overconfident. "
        "Add classes, or leave no setting at 'auto'.",
        UserWarning,
        stacklevel=stacklevel,
    )


def row_keys(X: Array, centre: Doubles, deviations: Doubles) -> Doubles:
    """Give each dense row a number that ignores units, offsets and constant columns.

    `deviations` are the columns' standard deviations, exactly zero for constant ones.
    """
    varying = deviations > 0
    direction = np.zeros(len(centre))
    direction[varying] = np.random.default_rng(0).normal(size=varying.sum()) / deviations[varying]
    return np.concatenate([(X[block] - centre) @ direction for block in row_blocks(*X.shape)])


def class_folds(codes: Indices, keys: Doubles) -> list[Fold]:
    """Split the classes into folds; return none if they are too few or too small.

    `keys` has a number for each row that depends on its content alone, such as `row_keys` or a
    hash. Each fold holds at least two classes, of which at least one has two rows, and leaves as
    much for training.
    """
    dealer = _Dealer(codes, keys)
    n_classes, n_repeated = len(dealer.classes), int(np.count_nonzero(dealer.sizes > 1))
    if n_classes < MIN_CLASSES or n_repeated < 2:
        return []
    # Only classes of one fold are compared, so few classes are dealt into larger shares, and
    # more than once.
    n_parts = min(max(2, n_classes // 5), 4, n_repeated)
    n_deals = 1 if n_classes > 256 else 2 if n_classes > 32 else 12 // n_parts
    return [fold for _ in range(n_deals) for fold in dealer.deal(n_parts)]


def class_samples(codes: Indices, keys: Doubles) -> list[Fold]:
    """Sample rows in as few groups as the bounds allow, for a measure trained on none of them."""
    dealer = _Dealer(codes, keys)
    return dealer.deal(min(4, -(-len(dealer.classes) // _MAX_CLASSES_A_FOLD)))


class _Dealer:
    def __init__(self, codes: Indices, keys: Doubles) -> None:
        self.keys = keys
        self.sizes = np.bincount(codes)
        present = np.flatnonzero(self.sizes)
        class_keys = np.bincount(codes, keys)[present] / self.sizes[present]
        self.classes = present[np.lexsort((self.sizes[present], class_keys))]
        self.by_class = np.argsort(codes, kind="stable")
        self.ends = np.cumsum(self.sizes)
        self.random = np.random.default_rng(0)

    def deal(self, n_parts: int) -> list[Fold]:
        deck = self.random.permutation(self.classes)
        deck = deck[np.argsort(self.sizes[deck] == 1, kind="stable")]
        return [self._fold(deck[part::n_parts][:_MAX_CLASSES_A_FOLD]) for part in range(n_parts)]

    def _fold(self, classes: Indices) -> Fold:
        quota = rows_a_class(self.sizes[classes], _MAX_ROWS_A_FOLD, _MAX_ROWS_A_CLASS)
        samples = [self._shuffled_rows(code)[:quota] for code in classes]
        counts = np.minimum(self.sizes[classes], quota)
        return Fold(classes, np.concatenate(samples), np.repeat(np.arange(len(classes)), counts))

    def _shuffled_rows(self, code: int) -> Indices:
        rows = self.by_class[self.ends[code] - self.sizes[code] : self.ends[code]]
        return self.random.permutation(rows[np.argsort(self.keys[rows], kind="stable")])


def rows_a_class(sizes: Indices, budget: int, most: int) -> int:
    """Return the largest cap on each class, from 2 to `most`, that keeps the rows in `budget`."""
    totals = np.minimum(sizes[:, None], np.arange(1, most + 1)).sum(axis=0)
    return max(2, int(np.count_nonzero(totals <= budget)))


def positions_in_class(codes: Indices) -> Indices:
    """Count, for each row, the earlier rows of its class."""
    order = np.argsort(codes, kind="stable")
    positions = np.empty(len(codes), dtype=np.int64)
    positions[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return positions
