"""Measures small enough to reason about, with the properties that trip up their users."""

import numpy as np
from scipy.special import expit

from cdm._base.measure import Measure
from cdm._engine.items import Items
from cdm._engine.scores import Tiled
from cdm._util.validation import check_matrix, record_columns


class Lopsided(Measure):
    """A loss between 0 and 1 that is neither symmetric nor least from a row to itself."""

    _symmetric = False

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def fit(self, X, y=None, batch=None):
        record_columns(self, X, check_matrix(X, "X").shape[1])
        self.batch_ = batch
        return self

    def distance(self, X, Y=None, *, pairs=None, verbose=False):
        return -self.similarity(X, Y, pairs=pairs)

    def p_same(self, X, Y=None, *, pairs=None, verbose=False):
        return 1 + self.similarity(X, Y, pairs=pairs)

    def _encode(self, rows, dtype):
        return Items({"rows": np.array(rows, float, order="C")})

    def _scores(self, queries, entries, dtype):
        def pairs(rows, columns):
            gaps = queries["rows"][rows] - entries["rows"][columns] + 0.7
            return -expit(np.log1p(np.abs(gaps).sum(axis=1)) - 2)

        return Tiled.from_pairs((len(queries), len(entries)), dtype, pairs, (24, 64))
