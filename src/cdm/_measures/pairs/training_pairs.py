"""The three things that pairs are learnt from: classes, classes within batches, and lists.

Each says which rows to use, which to hold out together, and which pairs they give. Nothing depends
on the order of the rows or on the spelling of the labels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cdm._core.rows.linkage import components
from cdm._engine.blocks import row_blocks
from cdm._heldout.sampler import Sampler, positions_in_class, row_keys, rows_a_class
from cdm._measures.gaussian.statistics import class_sums
from cdm._measures.pairs.pair_loss import AllPairs, ListedPairs, sample_pairs
from cdm._util.types import Array, Doubles, Indices, Mask

N_FOLDS = 3
# Each fold needs two classes, to have pairs of both kinds.
LEAST_CLASSES = 2 * N_FOLDS
_MOST_ROWS_IN_ALL_PAIRS = 4000
_MOST_VALUES_IN_LISTS = 2**22
MOST_PAIRS_A_KIND = 50_000
# The share of listed pairs that may contradict the idea that equal rows are one item.
_MOST_CLASHES = 0.02


@dataclass(frozen=True)
class Lesson:
    """Rows in classes that are numbered without gaps. Any two rows are a pair."""

    rows: Array
    codes: Indices
    seed: int

    @property
    def holds_out_rows(self) -> bool:
        """Whether the classes are too few to be held out whole."""
        return bool(np.count_nonzero(np.bincount(self.codes) > 1) < LEAST_CLASSES)

    @property
    def gaussian_rows(self) -> Array:
        """What the generative model is fitted to."""
        return self.rows

    def listed(self, chosen: Indices, most: int = MOST_PAIRS_A_KIND) -> ListedPairs:
        """Pairs as positions in `chosen`, up to `most` of each kind."""
        codes = self._ranks(self.codes)[chosen]
        return sample_pairs(codes, np.zeros_like(codes), most, self.seed)

    def pair_counts(self) -> tuple[float, float]:
        """How many matches there are to learn from, and how many other pairs."""
        n_same = _pairs_within(self.codes)
        return n_same, _pairs_within(np.zeros_like(self.codes)) - n_same

    def training_pairs(self, chosen: Indices) -> AllPairs | ListedPairs:
        return AllPairs(self.codes[chosen])

    def _most_rows(self) -> int:
        return _MOST_ROWS_IN_ALL_PAIRS

    def _units(self) -> Indices:
        """The rows that are held out together share a unit."""
        return np.arange(len(self.codes)) if self.holds_out_rows else self.codes

    def _strata(self) -> Indices:
        """For each row, a kind of unit that every fold and sample should have its share of."""
        if self.holds_out_rows:
            return self._ranks(self.codes)
        return np.asarray(np.bincount(self.codes)[self.codes] == 1, np.int64)

    @cached_property
    def _keys(self) -> Doubles:
        """A number for each row that depends on its content alone."""
        rows, origin = self.rows, self.rows[0].astype(np.float64)
        blocks = list(row_blocks(*rows.shape))
        shift = sum((rows[block] - origin).sum(axis=0) for block in blocks) / len(rows)
        spread = sum(np.square(rows[block] - origin - shift).sum(axis=0) for block in blocks)
        return row_keys(rows, origin + shift, np.sqrt(spread / len(rows)))

    def _ranks(self, groups: Indices) -> Indices:
        """Each row's group, numbered in a random order."""
        return Sampler(groups, self._keys, self.seed).ranks()

    @cached_property
    def _turns(self) -> Indices:
        return Sampler(self._units(), self._keys, self.seed).turns(self._strata())

    @cached_property
    def order(self) -> Indices:
        """All the rows, such that those at the front are a fair sample of whole units."""
        rows = self._ranks(np.arange(len(self.codes)))
        return np.lexsort((rows, self._ranks(self.codes), self._strata(), self._turns))

    def split(self, fold: int) -> tuple[Indices, Indices]:
        """The rows to learn from and those held out, both in `order`."""
        held = self._turns[self.order] % N_FOLDS == fold
        return self.order[~held], self.order[held]

    def sample(self, rows: Indices) -> Indices:
        """A bounded number of `rows`, which are in `order`, sorted by class."""
        most, codes = self._most_rows(), self.codes[rows]
        if len(rows) > most:
            sizes = np.unique(codes, return_counts=True)[1]
            quota = max(rows_a_class(sizes, most, 4 * most // len(sizes) + 1), 4)
            rows = rows[positions_in_class(codes) < quota][:most]
        return rows[np.argsort(self._ranks(self.codes)[rows], kind="stable")]


@dataclass(frozen=True)
class _ListedLesson(Lesson):
    def training_pairs(self, chosen: Indices) -> AllPairs | ListedPairs:
        return self.listed(chosen)

    def _most_rows(self) -> int:
        return max(_MOST_VALUES_IN_LISTS // self.rows.shape[1], _MOST_ROWS_IN_ALL_PAIRS)


@dataclass(frozen=True)
class BatchLesson(_ListedLesson):
    """Two rows are a pair if they share a batch. No class spans two batches."""

    batches: Indices

    @property
    def holds_out_rows(self) -> bool:
        return not self._has_batches_to_spare and super().holds_out_rows

    @property
    def _has_batches_to_spare(self) -> bool:
        return bool(self.batches.max() + 1 >= N_FOLDS)

    @property
    def gaussian_rows(self) -> Array:
        return self._without_style

    @cached_property
    def _without_style(self) -> Array:
        rows, sizes = np.asarray(self.rows, np.float64), np.bincount(self.codes)
        means = class_sums(rows, self.codes, len(sizes)) / sizes[:, None]
        batches = np.empty(len(sizes), np.int64)
        batches[self.codes] = self.batches
        counts = np.bincount(batches)[:, None]
        styles = class_sums(means, batches, len(counts)) / counts
        # Centring k class means leaves (k - 1) / k of their variance.
        spread = (means - styles[batches]) * np.sqrt(counts / np.maximum(counts - 1, 1))[batches]
        centred = rows + (spread + styles.mean(axis=0) - means)[self.codes]
        # Rounding error must not pass for variation in a column that only batches change.
        flat = np.ptp(centred, axis=0) <= 1e-13 * np.abs(rows).max(axis=0)
        centred[:, flat] = rows[0, flat]
        return np.asarray(centred)

    def listed(self, chosen: Indices, most: int = MOST_PAIRS_A_KIND) -> ListedPairs:
        codes, batches = self._ranks(self.codes), self._ranks(self.batches)
        return sample_pairs(codes[chosen], batches[chosen], most, self.seed)

    def pair_counts(self) -> tuple[float, float]:
        n_same = _pairs_within(self.codes)
        return n_same, _pairs_within(self.batches) - n_same

    def _units(self) -> Indices:
        return self.batches if self._has_batches_to_spare else super()._units()

    def _strata(self) -> Indices:
        if not self._has_batches_to_spare:
            return super()._strata()
        sizes = np.bincount(self.codes)[self.codes]
        matched = np.bincount(self.batches, sizes > 1) > 0
        unmatched = np.bincount(self.batches, sizes < np.bincount(self.batches)[self.batches]) > 0
        return np.asarray(2 * matched + unmatched)[self.batches]


@dataclass(frozen=True)
class PairLesson(_ListedLesson):
    """The pairs are given. A class is the rows that chains of matches join."""

    pairs: ListedPairs

    @classmethod
    def of(cls, first: Array, second: Array, same: Mask, seed: int) -> Self:
        """Lists often use an item many times. As one row, it can be held out with its class."""
        rows = np.ascontiguousarray(np.vstack([first, second]))
        contents = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
        _, distinct, items = np.unique(contents, return_index=True, return_inverse=True)
        ends = items.reshape(2, -1).T
        codes = components(len(distinct), *ends[same].T)
        clashes = np.where(same, ends[:, 0] == ends[:, 1], codes[ends[:, 0]] == codes[ends[:, 1]])
        if max(clashes[same].mean(), clashes[~same].mean()) < _MOST_CLASHES:
            rows = rows[distinct]
        else:  # Equal rows are a coincidence of coarse features, or matches do not chain.
            ends = np.arange(len(rows)).reshape(2, -1).T
            codes = components(len(rows), *ends[same].T)
        return cls(rows, codes, seed, ListedPairs(ends, same))

    @property
    def holds_out_rows(self) -> bool:
        return False

    def listed(self, chosen: Indices, most: int = MOST_PAIRS_A_KIND) -> ListedPairs:
        positions = np.full(len(self.codes), -1)
        positions[chosen] = np.arange(len(chosen))
        ends = np.sort(positions[self.pairs.rows], axis=1)
        inside = np.flatnonzero(ends[:, 0] >= 0)
        inside = inside[np.lexsort((self.pairs.same[inside], *ends[inside].T))]
        inside = np.random.default_rng(self.seed).permutation(inside)
        kept = inside[positions_in_class(self.pairs.same[inside].astype(np.int64)) < most]
        return ListedPairs(ends[kept], self.pairs.same[kept])

    def pair_counts(self) -> tuple[float, float]:
        return float(self.pairs.same.sum()), float((~self.pairs.same).sum())

    def _units(self) -> Indices:
        """Rows that any pairs join, which wastes no pair; or classes, if those are too large."""
        joined = components(len(self.codes), *self.pairs.rows.T)
        return joined if 10 * np.bincount(joined).max() <= len(joined) else self.codes

    def _strata(self) -> Indices:
        units = self._units()
        return np.asarray(np.bincount(units, 1 - super()._strata()) == 0, np.int64)[units]


def _pairs_within(groups: Indices) -> float:
    sizes = np.bincount(groups)
    return float(sizes @ (sizes - 1.0) / 2)
