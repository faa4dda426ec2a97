"""Scores in which some queries and entries give no evidence for a match."""

from collections.abc import Iterator

import numpy as np

from cdm._core.forms.discounted import Discounted
from cdm._core.forms.form import Dense, Form
from cdm._engine.scores import Best, Compiled, Diagonal, Pairs, Scores, Selection, best_of
from cdm._util.progress import Advance, silent
from cdm._util.types import Floats, Indices, Mask

# A search asks for a spare candidate for each marked entry, up to this many. More would slow
# every search, to spare a few the second scan.
MOST_SPARE = 32


class Discount(Scores):
    """``inner``, made negative but kept in order wherever the row or the column is marked."""

    def __init__(self, inner: Scores, rows: Mask, columns: Mask) -> None:
        super().__init__(inner.shape, inner.dtype, inner.cost)
        self._inner, self._rows, self._columns = inner, rows, columns

    @property
    def plain(self) -> Scores:
        return self._inner.plain

    def around(self, plain: Scores) -> Scores:
        return Discount(self._inner.around(plain), self._rows, self._columns)

    def forms(self, diagonal: Diagonal | None) -> Iterator[Form]:
        return (Discounted(form, self._rows, self._columns) for form in self._inner.forms(diagonal))

    def screened(self, k: int) -> Form | None:
        form = self._inner.screened(k)
        return form and Discounted(form, self._rows, self._columns)

    def among(self, selection: Selection) -> Scores | None:
        inner = self._inner.among(selection)
        return inner and Discount(inner, self._rows, self._columns[selection.rows])

    def amplified(self, gain: float) -> Scores:
        return Discount(self._inner.amplified(gain), self._rows, self._columns)

    def at(self, pairs: Indices, advance: Advance) -> Floats:
        return self._discounted(self._inner.at(pairs, advance), pairs[:, 0], pairs[:, 1])

    def _discounted(self, scores: Floats, rows: Indices, columns: Indices) -> Floats:
        marked = (self._rows[rows] | self._columns[columns]).ravel()
        form = Discounted(
            Dense(np.ascontiguousarray(scores).reshape(1, -1)), np.zeros(1, bool), marked
        )
        row = np.column_stack([np.zeros(scores.size, np.int64), np.arange(scores.size)])
        return Compiled(form, self.dtype).at(row, silent).reshape(scores.shape)

    def best(self, k: int, diagonal: Diagonal | None, advance: Advance) -> Best | None:
        count = k + min(int(self._columns.sum()), MOST_SPARE)
        if count >= self.shape[1] or not (found := self._inner.best(count, diagonal, silent)):
            return None
        rows = np.arange(self.shape[0])[:, None]
        scores, columns = best_of(self._discounted(found[0], rows, found[1]), found[1], k)
        # No score rises, so an entry that was not met scores no more than the last that was.
        if not (self._rows | (scores[:, -1] >= found[0][:, -1])).all():
            return None
        advance(self.shape[0] * self.shape[1])
        return scores, columns

    def reaching(
        self, threshold: float, most: int, diagonal: Diagonal | None, advance: Advance
    ) -> Pairs | None:
        found = self._inner.reaching(threshold, most, diagonal, silent)
        if not found or len(found[0]) > most:
            return None
        kept = (scores := self._discounted(found[2], found[0], found[1])) >= threshold
        advance(self.shape[0] * self.shape[1])
        return found[0][kept], found[1][kept], scores[kept]
