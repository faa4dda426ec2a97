"""Matrices of scores that are computed only as a sink consumes them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cdm._core.forms.bilinear import Picks
from cdm._core.forms.curved import Curved
from cdm._core.forms.form import Dense, Form
from cdm._core.forms.rescaled import Rescaled
from cdm._core.loops import listed
from cdm._engine.threads import threads_for
from cdm._util.progress import Advance, silent
from cdm._util.types import Array, Doubles, Floats, FloatType, Indices

# Multiply-adds that a thread does between two chances to notice Ctrl-C.
SLAB_WORK = 2e9

# Scores and columns, each (n, k); and rows, columns and scores, each (p,).
Best: TypeAlias = tuple[Floats, Indices]
Pairs: TypeAlias = tuple[Indices, Indices, Floats]


@dataclass(frozen=True)
class Diagonal:
    """For items against themselves: each query skips its own column, or all up to it."""

    own: Indices
    later_only: bool = False
    mirrored: bool = False
    """Whether query i is entry i, for all of them, and the scores are symmetric."""


@dataclass(frozen=True, eq=False)
class Selection:
    """Some entries, in the order in which they become columns."""

    rows: Indices

    @cached_property
    def picks(self) -> Picks:
        return Picks(self.rows)


class Scores(ABC):
    """Queries by entries. ``dtype`` is that of the answers, whatever the arithmetic uses."""

    def __init__(self, shape: tuple[int, int], dtype: FloatType, cost: float) -> None:
        self.shape = shape
        self.dtype = dtype
        self.cost = cost  # of one score in the core, in multiply-adds

    @abstractmethod
    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        """Forms that tile the matrix, or all that is seen of it, each row from left to right."""

    @abstractmethod
    def at(self, pairs: Indices, advance: Advance) -> Floats:
        """The scores of ``(p, 2)`` positions."""

    @property
    def plain(self) -> "Scores":
        """The scores before any curve or discount, which a search may need to see as they are."""
        return self

    def around(self, plain: "Scores") -> "Scores":
        """The same curve and discount, on scores that were derived from its own `plain` ones."""
        return plain

    def screened(self, k: int) -> Form | None:
        """A faster form for sinks with floors, which may halt; or None if none would pay.

        ``k`` is the number of best entries wanted, or 0 under a fixed threshold.
        """
        return None

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        """As `sinks.top_k`, for scores that have a quicker way to it than a scan of all."""
        return None

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs | None:
        """Likewise for `sinks.above`. It may stop once it has more than ``most`` pairs."""
        return None

    def among(self, selection: Selection) -> "Scores | None":
        """Against some of the entries, if those can be read where they lie."""
        return None

    def mapped(self, scales: Doubles, offsets: Doubles, groups: Array | None) -> "Scores":
        """The scores under an affine map for each group of entries; without groups, under one."""
        maps = np.column_stack([scales, offsets])
        return Affine(self, None, maps.repeat(self.shape[1], 0) if groups is None else maps[groups])

    def amplified(self, gain: float) -> "Scores":
        """The same scores, precise enough to be multiplied by this much."""
        return self


class Compiled(Scores):
    """One form of the core."""

    def __init__(self, form: Form, dtype: FloatType) -> None:
        super().__init__((form.n_rows, form.n_columns), dtype, form.cost)
        self.form = form

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        yield self.form

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        out = np.empty(len(pairs), self.dtype)
        # A lone pair waits for memory, which a tile does not.
        cost = 16 * self.cost
        threads = threads_for(len(pairs) * cost)
        step = max(int(threads * SLAB_WORK / cost), 1)
        for start in range(0, len(pairs), step):
            slab = slice(start, start + step)
            listed(self.form, pairs[slab], out[slab], threads)
            advance(len(out[slab]))
        return out


class Tiled(Scores):
    """Scores that Python computes, a block at a time.

    ``block(rows, columns)`` takes two slices and ``pairs(rows, columns)`` two index arrays.
    Neither is asked for more than the scores of one ``block_shape`` at once.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: FloatType,
        block: Callable[[slice, slice], Floats],
        pairs: Callable[[Indices, Indices], Floats],
        block_shape: tuple[int, int],
    ) -> None:
        super().__init__(shape, dtype, cost=0)
        self._block, self._pairs, self._block_shape = block, pairs, block_shape

    @classmethod
    def from_pairs(
        cls,
        shape: tuple[int, int],
        dtype: FloatType,
        pairs: Callable[[Indices, Indices], Floats],
        block_shape: tuple[int, int],
    ) -> "Tiled":
        """For scores that gain nothing from coming in blocks."""

        def block(rows: slice, columns: slice) -> Floats:
            grid = np.mgrid[rows, columns]
            return pairs(grid[0].ravel(), grid[1].ravel()).reshape(grid[0].shape)

        return cls(shape, dtype, block, pairs, block_shape)

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        (n_rows, n_columns), (height, width) = self.shape, self._block_shape
        for top in range(0, n_rows, height):
            rows = slice(top, min(top + height, n_rows))
            first = diagonal.own[rows].min() + 1 if diagonal and diagonal.later_only else 0
            for left in range(first, n_columns, width):
                block = self._block(rows, slice(left, min(left + width, n_columns)))
                yield Dense(np.ascontiguousarray(block), top, left)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        out = np.empty(len(pairs), self.dtype)
        step = self._block_shape[0] * self._block_shape[1]
        for start in range(0, len(pairs), step):
            rows, columns = pairs[start : start + step].T
            out[start : start + step] = self._pairs(rows, columns)
            advance(len(rows))
        return out


class Affine(Scores):
    """``inner * (rows[i, 0] + columns[j, 0]) + rows[i, 1] + columns[j, 1]``, scales positive."""

    def __init__(self, inner: Scores, rows: Doubles | None, columns: Doubles) -> None:
        super().__init__(inner.shape, inner.dtype, inner.cost)
        self._inner = inner
        self._rows = np.zeros((inner.shape[0], 2)) if rows is None else rows
        self._columns = columns

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        for form in self._inner.forms(diagonal):
            yield Rescaled(form, self._rows, self._columns)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        scale, offset = (self._rows[pairs[:, 0]] + self._columns[pairs[:, 1]]).T
        return np.asarray(self._inner.at(pairs, advance) * scale + offset, self.dtype)

    def screened(self, k: int) -> Form | None:
        form = self._inner.screened(k)
        return form and Rescaled(form, self._rows, self._columns)

    def among(self, selection: Selection) -> Scores | None:
        if scores := self._inner.among(selection):
            scores = Affine(scores, self._rows, self._columns[selection.rows])
            scores.dtype = self.dtype
        return scores

    def amplified(self, gain: float) -> Scores:
        scores = Affine(self._inner.amplified(gain), self._rows, self._columns)
        scores.dtype = self.dtype
        return scores


class Bent(Scores):
    """``inner`` under a strictly increasing, piecewise-linear map, as `Curved` takes it."""

    def __init__(self, inner: Scores, knots: Doubles, values: Doubles, slopes: Doubles) -> None:
        self.inner, self._curve = inner.amplified(max(slopes.max(), 1)), (knots, values, slopes)
        super().__init__(inner.shape, inner.dtype, self.inner.cost)

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        return (Curved(form, *self._curve) for form in self.inner.forms(diagonal))

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        return self._bent(self.inner.at(pairs, advance))

    @property
    def plain(self) -> Scores:
        return self.inner

    def around(self, plain: Scores) -> Scores:
        twin = copy(self)
        twin.inner, twin.shape = plain, plain.shape
        return twin

    def among(self, selection: Selection) -> Scores | None:
        inner = self.inner.among(selection)
        return inner and self.around(inner)

    def _bent(self, scores: Floats) -> Floats:
        form = Curved(Dense(np.ascontiguousarray(scores).reshape(1, -1)), *self._curve)
        row = np.column_stack([np.zeros(scores.size, np.int64), np.arange(scores.size)])
        return Compiled(form, self.dtype).at(row, silent).reshape(scores.shape)

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        found = self.inner.best(k, diagonal, advance)
        return found and best_of(self._bent(found[0]), found[1], k)

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs | None:
        knots, values, slopes = self._curve
        segment = int(np.searchsorted(values, threshold))
        start, lowered = max(segment - 1, 0), threshold * (1 - 1e-6 * np.sign(threshold)) - 1e-6
        before = float(knots[start] + (lowered - values[start]) / slopes[segment])
        if not (found := self.inner.reaching(before, 2 * most + 1000, diagonal, advance)):
            return None
        kept = (scores := self._bent(found[2])) >= threshold
        return found[0][kept], found[1][kept], scores[kept]

    def screened(self, k: int) -> Form | None:
        form = self.inner.screened(k)
        return form and Curved(form, *self._curve)


def best_of(scores: Floats, columns: Indices, k: int) -> Best:
    """Of each row's candidates, best first and ties to the lower column."""
    order = np.arange(len(scores))[:, None], np.lexsort((columns, -scores))[:, :k]
    return scores[order], columns[order]
