"""The cosine of dense rows. A set is the sum of its rows at unit length."""

import sys

import numpy as np

from cdm._base.scorer import BilinearScorer, Pooling
from cdm._core.rows.steps import Chain, Step, UnitLength
from cdm._engine.bilinear import plain_entries
from cdm._engine.compiled import compiled
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.projection import squares
from cdm._engine.steps import Embedding, constant, features_of, scaled
from cdm._util.types import Array, Doubles, FloatType, Indices, Rows


class CosineScorer(BilinearScorer):
    """Items also have ``norm``, the length of the sum that their ``vector`` is the direction of."""

    mean: Doubles
    factors: Doubles

    @property
    def pooling(self) -> Pooling:
        return self

    def feature_step(self) -> Step:
        return scaled(self.mean, self.factors, sys.float_info.max)

    def features(self, rows: Array) -> Doubles:
        return features_of(self.feature_step(), rows)

    @compiled
    def _directions(self) -> Step:
        return Chain(features := self.feature_step(), UnitLength(features.width, 0))

    def embed(self, rows: Array) -> tuple[Doubles, Doubles]:
        return features_of(self._directions(), rows), np.zeros(len(rows))

    def embedding(self, sizes: Indices) -> Embedding:
        return Embedding(self._directions(), self._directions().width, constant(0, len(sizes)))

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return super().encode(rows, dtype).extended(norm=np.ones(len(rows)))

    @property
    def sums(self) -> tuple[str, ...] | None:
        return ("norm",)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        vectors, norms = _at_unit_length(
            sum_by_owner(items["vector"], owners, n_sets, items["norm"])
        )
        columns = plain_entries(vectors, np.zeros(n_sets), dtype, self.gain).columns
        return Items(
            {**columns, "norm": norms}, np.bincount(owners, items.counts(), n_sets).astype(np.int64)
        )


def _at_unit_length(vectors: Doubles) -> tuple[Doubles, Doubles]:
    lengths = np.sqrt(squares(vectors, np.ones(vectors.shape[1])))
    return vectors / np.maximum(lengths, 1e-300)[:, None], lengths
