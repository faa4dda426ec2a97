"""Held-out classes: a deterministic split of bounded size, for any measure.

Nothing here depends on the order of the rows or on which code a class has. Both are put in the
order of a key that is a function of the row alone, and then shuffled with a fixed seed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm._engine.blocks import row_blocks
from cdm._util.types import Array, Doubles, Indices, Mask
from cdm._util.warn import warn

# Two classes to learn from and two to compare.
MIN_CLASSES = 4
_MAX_CLASSES_A_FOLD = 250
_MAX_ROWS_A_CLASS = 30
_MAX_ROWS_A_FOLD = 3000
_MAX_ROWS_TO_LEARN_A_CLASS = 256


@dataclass(frozen=True)
class Fold:
    """Classes to leave out of training, and a sample of their rows to score."""

    classes: Indices
    """The codes to leave out."""
    rows: Indices
    """Indices of the sample, class by class, shuffled within each class."""
    codes: Indices
    """The class of each of `rows`, as an index into `classes`."""

    def kept(self, codes: Indices) -> Mask:
        """For each code that there is, whether its class stays in training."""
        return np.isin(np.arange(codes.max() + 1), self.classes, invert=True)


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


def report_too_few_classes(calibrate: str | bool, fallback: str = "") -> None:
    """An error if calibration on new classes was demanded; else a warning of what is done."""
    cause = (
        f"y has too few classes to hold some out: that takes {MIN_CLASSES}, "
        "two of them with more than one row."
    )
    if calibrate is True or calibrate == "curve":
        raise ValueError(
            f"calibrate={calibrate!r} is impossible. {cause} Pass calibrate='auto' or False."
        )
    caution = (
        "So few classes say little about new ones, and the probabilities stay cautious. To compare "
        "rows of these same classes, pass calibrate='affine'."
    )
    if effects := [text for text in (fallback, calibrate == "auto" and caution) if text]:
        warn(" ".join([cause, *effects]))


def row_keys(X: Array, centre: Doubles, deviations: Doubles) -> Doubles:
    """Give each dense row a number that ignores units, offsets and constant columns.

    `deviations` are the columns' standard deviations, exactly zero for constant ones.
    """
    varying = deviations > 0
    direction = np.zeros(len(centre))
    direction[varying] = np.random.default_rng(0).normal(size=varying.sum()) / deviations[varying]
    return np.concatenate([(X[block] - centre) @ direction for block in row_blocks(*X.shape)])


class Sampler:
    """Deals out and samples classes, or any other groups of rows that must stay together.

    `keys` has a number for each row that depends on its content alone, such as `row_keys` or a
    hash.
    """

    def __init__(self, codes: Indices, keys: Doubles, seed: int = 0) -> None:
        self._codes, self._keys, self._seed = codes, keys, seed
        self._sizes = np.bincount(codes)
        present = np.flatnonzero(self._sizes)
        class_keys = np.bincount(codes, keys)[present] / self._sizes[present]
        self._classes: Indices = present[np.lexsort((self._sizes[present], class_keys))]

    def folds(self) -> list[Fold]:
        """Split the classes into folds; return none if they are too few or too small.

        Each fold holds at least two classes, of which at least one has two rows, and leaves as
        much for training.
        """
        n_classes, n_repeated = len(self._classes), int(np.count_nonzero(self._sizes > 1))
        if n_classes < MIN_CLASSES or n_repeated < 2:
            return []
        # Only classes of one fold are compared, so few classes are dealt into larger shares, and
        # more than once.
        n_parts = min(max(2, n_classes // 5), 4, n_repeated)
        return self._deal(n_parts, 1 if n_classes > 256 else 2 if n_classes > 32 else 12 // n_parts)

    def samples(self) -> list[Fold]:
        """Sample rows in as few groups as the bounds allow, for a measure trained on none."""
        return self._deal(min(4, -(-len(self._classes) // _MAX_CLASSES_A_FOLD)), 1)

    def _deal(self, n_parts: int, n_deals: int) -> list[Fold]:
        random, keys, sizes = np.random.default_rng(self._seed), self._keys, self._sizes
        by_class, ends = np.argsort(self._codes, kind="stable"), np.cumsum(sizes)

        def fold(classes: Indices) -> Fold:
            quota = rows_a_class(sizes[classes], _MAX_ROWS_A_FOLD, _MAX_ROWS_A_CLASS)
            members = (by_class[ends[code] - sizes[code] : ends[code]] for code in classes)
            ordered = (rows[np.argsort(keys[rows], kind="stable")] for rows in members)
            sample = np.concatenate([random.permutation(rows)[:quota] for rows in ordered])
            return Fold(
                classes, sample, np.arange(len(classes)).repeat(sizes[classes].clip(0, quota))
            )

        folds: list[Fold] = []
        for _ in range(n_deals):
            deck = random.permutation(self._classes)
            deck = deck[np.argsort(sizes[deck] == 1, kind="stable")]
            folds += (fold(deck[part::n_parts][:_MAX_CLASSES_A_FOLD]) for part in range(n_parts))
        return folds

    def ranks(self) -> Indices:
        """Each row's class, numbered in a random order."""
        return self._ranks(np.random.default_rng(self._seed))

    def _ranks(self, random: "np.random.Generator") -> Indices:
        places = np.zeros(len(self._sizes), np.int64)
        places[random.permutation(self._classes)] = np.arange(len(self._classes))
        return places[self._codes]

    def turns(self, strata: Indices) -> Indices:
        """For each row, the rank of its class among those of its stratum, to deal folds by."""
        _, first, ranks = np.unique(self.ranks(), return_index=True, return_inverse=True)
        return positions_in_class(strata[first])[ranks]

    @cached_property
    def order(self) -> Indices:
        """All the rows, class by class as `ranks` has them, and shuffled within each class."""
        ranks = self._ranks(random := np.random.default_rng(self._seed))
        rows = random.permutation(np.lexsort((self._keys, ranks)))
        return rows[np.argsort(ranks[rows], kind="stable")]

    def draw(
        self, max_classes: int, max_rows: int, excluded: Indices | None = None
    ) -> tuple[Indices, Indices]:
        """A bounded sample to learn from: rows, class by class, and the number from each class."""
        codes = self._codes[self.order]
        positions = positions_in_class(codes)
        classes = codes[positions == 0]
        classes = classes[~np.isin(classes, [] if excluded is None else excluded)][:max_classes]
        sizes = self._sizes[classes]
        quota = rows_a_class(sizes, max_rows, min(int(sizes.max()), _MAX_ROWS_TO_LEARN_A_CLASS))
        return self.order[np.isin(codes, classes) & (positions < quota)], np.minimum(sizes, quota)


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
