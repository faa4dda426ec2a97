"""Lists of similar entries, by k-means, each with a typical entry that stands for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cdm._core.loops import TILE_COLUMNS
from cdm._engine import sinks
from cdm._engine.bilinear import BilinearScores, Term, plain_entries, with_codes
from cdm._engine.items import Items, sum_by_owner
from cdm._util.progress import Advance, silent
from cdm._util.types import FLOAT32, Array, Doubles, Floats, Indices

# Of k-means, and the sampled entries that it sees. Each adds its share to the time of building.
_ROUNDS, ROWS_A_LIST = 8, 50
# Entries are read so many at a time, which bounds the memory and the wait for Ctrl-C.
BLOCK_ROWS = 8160
# In typical lengths. A farther entry counts as if it lay here, and so drags no centre away.
_FARTHEST = 4.0
_ROWS_FOR_THE_ORIGIN = 2000


def count_for(n_entries: int) -> int:
    """More lists mean fewer entries to visit, and more centres to score.

    A search takes about as long with a factor of 1.8 or 4.
    """
    return TILE_COLUMNS * max(round(2.5 * n_entries**0.5 / TILE_COLUMNS), 1)


@dataclass(frozen=True, eq=False)
class Centres:
    """Among the entries' vectors after weighting, and counted from the ``origin``."""

    origin: Doubles
    radius: float
    """The typical distance of an entry from the origin."""
    codes: Array
    steps: Floats
    """With ``codes``, the centres in 8 bits, as entries have them."""
    biases: Floats

    @classmethod
    def learnt(cls, term: Term, sample: Indices, count: int, advance: Advance) -> Self:
        vectors = term.weighted_entries(sample[:_ROWS_FOR_THE_ORIGIN])
        origin = np.median(vectors, axis=0).astype(np.float64)
        radius = float(np.median(np.linalg.norm(vectors - origin, axis=1))) or 1.0
        nothing = np.empty(0, FLOAT32)
        codes = term.entries["codes"][:0].copy()
        return cls(origin, radius, codes, nothing, nothing).extended(term, sample, count, advance)

    def extended(self, term: Term, sample: Indices, count: int, advance: Advance = silent) -> Self:
        """With up to so many more, for those sampled entries that they suit better."""
        points, known = self._points(term, sample), self.vectors / self.radius
        new = points[:count]
        for turn in range(_ROUNDS):
            lists = _nearest(points, np.vstack([known, new])) - len(known)
            spare = np.roll(points, -count * (turn + 1), axis=0)[:count]
            taken = np.flatnonzero(lists >= 0)
            new = _typical(_sums(points[taken], lists[taken], count), spare)
            advance(1)
        if not len(taken):
            return self
        biases = _medians(term.entry_terms()[0][sample[taken]], lists[taken], count)
        used = np.bincount(lists[taken], minlength=count) > (len(known) > 0)
        codes, steps = self._coded(new[used])
        return replace(
            self,
            codes=np.concatenate([self.codes, codes]),
            steps=np.concatenate([self.steps, steps]),
            biases=np.concatenate([self.biases, biases[used].astype(FLOAT32)]),
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def vectors(self) -> Floats:
        return (self.codes[:, : len(self.origin)].astype(FLOAT32) - 128) * self.steps[:, None]

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(np.linalg.norm(self.vectors.astype(np.float64), axis=1), FLOAT32)

    @cached_property
    def bias_length(self) -> float:
        """That of a query whose products with the entries vary as much as their biases do."""
        low, high = np.quantile(self.biases, [0.16, 0.84])
        return float((high - low) / 2 * len(self.origin) ** 0.5 / self.radius)

    @property
    def least_length(self) -> float:
        """A shorter query visits every list.

        Its best entries are those of the highest biases, which the lists do not keep together. No
        query of a rehearsal is like that. Where the biases hardly vary, length does not matter.
        """
        return min(self.radius / 2, 5 * self.bias_length)

    def offsets(self, term: Term, rows: Indices) -> Floats:
        """Some entries from the origin."""
        vectors = term.weighted_entries(rows)
        return np.subtract(vectors, self.origin, out=np.empty(vectors.shape, FLOAT32))

    def assigned(self, term: Term, rows: Indices, advance: Advance = silent) -> Array:
        """The list of each of some entries."""
        lists, centres = [], self.vectors / self.radius
        for some in in_blocks(rows):
            lists.append(_nearest(self._points(term, some), centres).astype(np.int32))
            advance(1)
        return np.concatenate(lists)

    def refitted(self, term: Term, rows: Indices, lists: Array) -> Self:
        """To all the members of each list. That predicts their scores better than a sample does."""
        sums = sum(
            _sums(self._points(term, some), own, len(self))
            for some, own in zip(in_blocks(rows), in_blocks(lists), strict=True)
        )
        codes, steps = self._coded(_typical(np.asarray(sums), self.vectors / self.radius))
        biases = _medians(term.entry_terms()[0][rows], lists, len(self)).astype(FLOAT32)
        return replace(self, codes=codes, steps=steps, biases=biases)

    def _coded(self, points: Floats) -> tuple[Array, Floats]:
        coded = with_codes(Items({"vector": points.astype(np.float64) * self.radius}))
        return coded["codes"], coded["step"]

    def _points(self, term: Term, rows: Indices) -> Floats:
        return np.vstack([self._drawn_in(self.offsets(term, some)) for some in in_blocks(rows)])

    def _drawn_in(self, offsets: Floats) -> Floats:
        """In radii, and no farther than `_FARTHEST`."""
        lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        return np.asarray(offsets / np.maximum(lengths / _FARTHEST, self.radius)[:, None], FLOAT32)


def in_blocks(rows: Array) -> list[Array]:
    return np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))


def _nearest(points: Floats, centres: Floats) -> Indices:
    own = centres.astype(np.float64)
    entries = with_codes(plain_entries(own, -np.square(own).sum(axis=1) / 2, FLOAT32))

    def best(some: Floats) -> Indices:
        term = Term(some, np.full(len(some), _FARTHEST), np.zeros((len(some), 1)), entries)
        return sinks.top_k(BilinearScores([term], FLOAT32), 1)[1][:, 0]

    return np.concatenate([best(block) for block in in_blocks(points)])


def _sums(points: Floats, lists: Indices, count: int) -> Doubles:
    """For each list, the sum of its points, then that of their squared lengths, and their count."""
    squared = np.bincount(lists, np.einsum("ij,ij->i", points, points), count)
    sums = sum_by_owner(points, lists, count, np.ones(len(lists)))
    return np.column_stack([sums, squared, np.bincount(lists, minlength=count)])


def _typical(totals: Doubles, spare: Floats) -> Floats:
    """Means at the length of their members. Plain means are short, and the shortest takes all."""
    sums, squared, sizes = totals[:, :-2], totals[:, -2], totals[:, -1]
    factors = np.sqrt(squared / np.maximum(sizes * np.square(sums).sum(axis=1), 1e-30))
    return np.where(sizes[:, None] > 1, sums * factors[:, None], spare).astype(FLOAT32)


def _medians(values: Doubles, lists: Indices, count: int) -> Doubles:
    sizes, ordered = np.bincount(lists, minlength=count), values[np.lexsort((values, lists))]
    middles = (sizes.cumsum() - sizes + sizes // 2).clip(max=len(values) - 1)
    return np.where(sizes > 0, ordered[middles], np.median(values))
