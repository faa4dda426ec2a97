"""Class probabilities given one feature, from smoothed counts.

A feature has one *level* for each of its categories or bins, then one for a missing value and
one for a value never seen. A value's *position* is its level; between two bins it is fractional.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cdm._tables.column import Column
from cdm._util.types import Doubles, Indices

_N_BINS = 10
# Where uniform draws would give this many equal pairs, none happens by chance once in 20,000.
_TELLING_REPEATS = 10
# Rows' worth of the class prior that "auto" may add to each level.
_STRENGTHS = (1.0, 4.0, 16.0, 64.0)


@dataclass(frozen=True)
class Categories:
    values: list[Any]
    posteriors: Doubles  # (len(values) + 2, classes)

    @cached_property
    def _levels(self) -> dict[Any, int]:
        return {value: level for level, value in enumerate(self.values)}

    @cached_property
    def _spellings(self) -> dict[str, Any]:
        return {_spelling(value): value for value in self.values}

    def positions(self, column: Column) -> Doubles:
        missing, unseen = len(self.values), len(self.values) + 1
        found, codes = column.distinct()
        levels = np.array([self._levels.get(value, unseen) for value in found], np.float64)
        for code in np.flatnonzero(levels == unseen):
            self._refuse_other_type(found[code], column)
        positions = np.full(len(column.present), float(missing))
        positions[column.present] = levels[codes]
        return positions

    def _refuse_other_type(self, value: Any, column: Column) -> None:
        """Two reads of a file can give 1 and "1". Taking that as unseen would hide the mistake."""
        known = self._spellings.get(_spelling(value), value)
        if isinstance(known, str) != isinstance(value, str):
            raise TypeError(
                f"There is {value!r} in {column.place} where the training rows had {known!r}. "
                "Give the column one type throughout."
            )


def _spelling(value: Any) -> str:
    return str(value).removesuffix(".0")


@dataclass(frozen=True)
class Bins:
    medians: Doubles  # increasing
    posteriors: Doubles  # (len(medians) + 2, classes)

    def positions(self, column: Column) -> Doubles:
        numbers = column.numbers("The training rows had numbers there: convert it, or use NaN.")
        positions = np.full(len(column.present), float(len(self.medians)))
        positions[column.present] = np.interp(numbers, self.medians, np.arange(len(self.medians)))
        return positions


Feature: TypeAlias = Categories | Bins


def numbers_the_rows(column: Column) -> bool:
    """Whether it holds integers that never repeat, though a measurement in their range would."""
    if not column.integers or not len(column.values):
        return False
    count, span = len(column.values), int(column.values.max()) - int(column.values.min()) + 1
    return count**2 >= 2 * _TELLING_REPEATS * span and len(np.unique(column.values)) == count


def fit_feature(
    column: Column, categorical: bool, labels: Indices, smoothing: float | None
) -> Feature | None:
    """None for a column in which all rows share one level: it can tell no classes apart."""
    values, present_levels = _categories(column) if categorical else _bins(column)
    levels = np.full(len(labels), len(values))
    levels[column.present] = present_levels
    if levels.min() == levels.max():
        return None
    posteriors = _posteriors(levels, len(values) + 2, labels, smoothing)
    if isinstance(values, list):
        return Categories(values, posteriors)
    return Bins(values, posteriors)


def _categories(column: Column) -> tuple[list[Any], Indices]:
    """A value seen once counts as unseen: it would only repeat its own row's label."""
    found, codes = column.distinct()
    kept = np.flatnonzero(np.bincount(codes, minlength=len(found)) > 1)
    levels = np.full(len(found), len(kept) + 1)
    levels[kept] = np.arange(len(kept))
    return [found[code] for code in kept], levels[codes]


def _bins(column: Column) -> tuple[Doubles, Indices]:
    """Bins of about equal counts that never split equal values, and their medians."""
    numbers = column.numbers("List the column in categorical.")
    found, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    bins = np.arange(len(found))
    if len(found) > _N_BINS:
        doubled_ranks = 2 * np.cumsum(counts) - counts
        bins = np.unique(doubled_ranks * _N_BINS // (2 * len(numbers)), return_inverse=True)[1]
    sizes = np.bincount(bins[codes])
    starts, ordered = np.cumsum(sizes) - sizes, np.repeat(found, counts)
    return ordered[starts + (sizes - 1) // 2] / 2 + ordered[starts + sizes // 2] / 2, bins[codes]


def _posteriors(
    levels: Indices, n_levels: int, labels: Indices, smoothing: float | None
) -> Doubles:
    prior = np.bincount(labels) / len(labels)
    cells = np.bincount(levels * len(prior) + labels, minlength=n_levels * len(prior))
    counts = cells.reshape(n_levels, len(prior)).astype(np.float64)
    counts[-1] = 0
    strength = _best_strength(counts, prior) if smoothing is None else smoothing
    totals = counts.sum(axis=1)
    posteriors = np.tile(prior, (n_levels, 1))
    seen = totals > 0
    posteriors[seen] = (counts[seen] + strength * prior) / (totals[seen, None] + strength)
    return posteriors


def _best_strength(counts: Doubles, prior: Doubles) -> float:
    """The one under which each row's label is likeliest, given the other rows of its level."""
    levels, classes = np.nonzero(counts)
    own, totals = counts[levels, classes], counts.sum(axis=1)[levels]

    def log_likelihood(strength: float) -> float:
        chances = (own - 1 + strength * prior[classes]) / (totals - 1 + strength)
        return round(float(own @ np.log(chances)), 6)

    return max(_STRENGTHS, key=log_likelihood)
