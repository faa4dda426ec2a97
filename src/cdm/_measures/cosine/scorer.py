"""The cosine of dense rows. A set is the sum of its rows at unit length."""

import numpy as np

from cdm._base.scorer import BilinearScorer, Pooling
from cdm._engine.bilinear import plain_entries
from cdm._engine.items import Items, sum_by_owner
from cdm._engine.projection import centred, squares
from cdm._util.types import Array, Doubles, FloatType, Indices, Rows


class CosineScorer(BilinearScorer):
    """Items also have ``norm``, the length of the sum that their ``vector`` is the direction of."""

    mean: Doubles
    factors: Doubles

    @property
    def pooling(self) -> Pooling:
        return self

    def features(self, rows: Array) -> Doubles:
        return centred(rows, self.mean) * self.factors

    def embed(self, rows: Array) -> tuple[Doubles, Doubles]:
        with np.errstate(over="ignore", invalid="ignore"):
            vectors = self.features(rows)
        if not (largest := np.abs(vectors).max(axis=1, initial=1e-300)).max(initial=0) < np.inf:
            largest = np.abs(np.nan_to_num(vectors, copy=False)).max(axis=1, initial=1e-300)
        # First to a largest value of one, so that no square overflows.
        vectors /= largest[:, None]
        return _at_unit_length(vectors)[0], np.zeros(len(rows))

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
