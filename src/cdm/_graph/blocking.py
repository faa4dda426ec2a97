"""Likely pairs at the cost of a few sorts: rows that are equal in all the fields of some rule."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from cdm._util.types import Array, Doubles, Indices, Mask

# More rows that share a rule's values are not paired by it. Their pairs would grow as the square.
LARGEST_BLOCK = 20
_MOST_RULES, _WIDEST_RULE = 16, 3
# A rule must find this share of the matches for each pair that it adds a row. Sorting costs as
# much as the second number of pairs.
_LEAST_YIELD, _COST_OF_A_SORT = 0.004, 0.04
# Each rule that already finds a match leaves this much of its worth. With none, one gap in a row
# could leave it without rules.
_WORTH_AGAIN = 0.03
# A row whose rules would miss more of its matches is searched for, at the cost of twenty pairs.
_MOST_MISSED = 0.04


@dataclass(frozen=True)
class Agreeing:
    """Pairs that stand for a table's likely ones."""

    equal: Mask
    """``(pairs, fields)``"""
    chances: Doubles
    """Alike: that another row has the value."""
    matches: Doubles
    a_row: Doubles
    """How many matches each stands for; and how many likely pairs, for each row of the table."""


@dataclass(frozen=True)
class Blocking:
    rules: Mask
    """``(rules, fields)``"""
    patterns: Indices
    """The sets of rules, as bits, whose fields a match has been seen to be equal in."""
    shares: Doubles
    """Of the matches with each pattern."""

    @classmethod
    def of(cls, pairs: Agreeing, fields: Array, n_rows: int) -> Self:
        """Greedily, the rule of these ``fields`` that finds most further matches for its cost."""
        options = [own for n in range(_WIDEST_RULE) for own in combinations(fields.tolist(), n + 1)]
        shares, (found, fits) = (
            pairs.matches / pairs.matches.sum(),
            _findings(pairs, options, n_rows),
        )
        costs = found @ pairs.a_row + (found * fits.clip(max=LARGEST_BLOCK)) @ shares / 2
        usable = (found & (fits < LARGEST_BLOCK / 2)).astype(np.float32)
        worth, chosen = shares.astype(np.float32), list[int]()
        while len(chosen) < _MOST_RULES:
            yields = usable @ worth / (costs + _COST_OF_A_SORT)
            if yields.max(initial=0) < _LEAST_YIELD:
                break
            chosen.append(best := int(yields.argmax()))
            worth = worth * np.where(usable[best], np.float32(_WORTH_AGAIN), np.float32(1))
            # A wider rule finds nothing new, unless the block of this one is too large.
            usable[[set(own) >= set(options[best]) for own in options]] *= 1 - usable[best]
        rules = np.zeros((len(chosen), pairs.equal.shape[1]), bool)
        for rule, option in zip(rules, chosen, strict=True):
            rule[list(options[option])] = True
        patterns, places = np.unique(
            2 ** np.arange(len(chosen)) @ found[chosen], return_inverse=True
        )
        return cls(rules, patterns, np.bincount(places, shares).astype(float))

    @property
    def fields(self) -> Indices:
        return np.flatnonzero(self.rules.any(axis=0))

    def keys(self, rule: int, values: Array) -> tuple[Indices, Array]:
        """The rows that have all of its fields, with a hash each, from the values of `fields`."""
        own = [values[place] for place in np.flatnonzero(self.rules[rule, self.fields])]
        rows = np.flatnonzero(np.logical_and.reduce([column > 0 for column in own]))
        keys = np.full(len(values[0]), rule, np.uint64)
        for column in own:
            keys += column
            keys *= np.uint64(0x9E3779B97F4A7C15)
        return rows, keys[rows]

    def needs_search(self, served: Indices) -> Mask:
        """Whether a row loses too many matches if just these rules, as bits, serve it."""
        kinds = np.flatnonzero(np.bincount(served))
        table = np.zeros(kinds.max(initial=0) + 1)
        table[kinds] = [self.shares @ (self.patterns & own == 0) for own in kinds]
        return np.asarray(table[served] > _MOST_MISSED)


def _findings(pairs: Agreeing, options: list[tuple[int, ...]], n_rows: int) -> tuple[Mask, Array]:
    """``(options, pairs)``: whether it is equal in those fields, and how many rows would be."""
    equal, chances = pairs.equal.T.copy(), np.ascontiguousarray(pairs.chances.T, np.float32)
    found = [equal[list(own)].all(axis=0) for own in options]
    return np.array(found), np.array([n_rows * chances[list(own)].prod(axis=0) for own in options])


def pairs_of_blocks(rows: Indices, keys: Array) -> tuple[Indices, Indices, Indices]:
    """Every two rows with one key; and the rows, in order of key, whose block is too large."""
    # The row goes into the key's lowest bits, since values sort far quicker than positions do.
    bits = np.uint64(int(rows.max(initial=0)).bit_length())
    packed = np.sort(keys >> bits << bits | rows.astype(np.uint64))
    keys = packed >> bits
    rows = (packed ^ keys << bits).astype(np.int64)
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
    sizes = np.diff(starts)
    crowded = rows[np.repeat(sizes > LARGEST_BLOCK, sizes)[: len(rows)]]
    first, second = [rows[:0]], [rows[:0]]
    starts, sizes = starts[:-1][sizes > 1], sizes[sizes > 1]
    for size in np.unique(sizes[sizes <= LARGEST_BLOCK]):
        for side, places in zip((first, second), np.triu_indices(size, 1), strict=True):
            side.append(rows[(starts[sizes == size, None] + places).ravel()])
    return np.concatenate(first), np.concatenate(second), crowded
