"""Measures small enough to reason about, with the properties that trip up their users."""

import numpy as np
from scipy.special import expit

from cdm._base.loss import LossMeasure
from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Tiled
from cdm._util.columns import Columns
from cdm._util.validation import check_matrix


class LopsidedScorer(Scorer):
    kind, symmetric = "probability", False

    def encode(self, rows, dtype):
        return Items({"rows": np.array(rows, float, order="C")})

    def raw_scores(self, queries, entries, dtype):
        def pairs(rows, columns):
            gaps = queries["rows"][rows] - entries["rows"][columns] + 0.7
            return -expit(np.log1p(np.abs(gaps).sum(axis=1)) - 2)

        return Tiled.from_pairs((len(queries), len(entries)), dtype, pairs, (24, 64))


class Lopsided(LossMeasure):
    """A loss between 0 and 1 that is neither symmetric nor least from a row to itself."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def fit(self, X, y=None, batch=None):
        self._adopt(LopsidedScorer(columns=Columns.of(self, X, check_matrix(X, "X").shape)))
        self.batch_ = batch
        return self

    def _score_kind(self):
        return "probability"
