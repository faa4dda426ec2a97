"""A Gaussian scorer behind a map to features."""

import numpy as np

from cdm._base.scorer import Pooling, Scorer
from cdm._engine.blocks import row_blocks
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.steps import Embedding
from cdm._engine.store import collected
from cdm._measures.gaussian.scorer import GaussianScorer
from cdm._measures.network.maps import Kernel, Network, Ranks
from cdm._util.types import Doubles, FloatType, Indices, Rows


class MappedScorer(Scorer):
    features: Network | Ranks | Kernel
    inner: GaussianScorer

    @property
    def pooling(self) -> Pooling:
        return self.inner

    @property
    def spectrum(self) -> Doubles | None:
        return self.inner.spectrum

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        blocks = row_blocks(len(rows), min(max(rows.shape[1], 64), 128))
        encoded = (self.inner.encode(self.features(np.asarray(rows[b])), dtype) for b in blocks)
        return collected(encoded, len(rows))

    def embedding(self, sizes: Indices) -> Embedding | None:
        inner = self.inner.embedding(sizes)
        return inner and inner.after(self.features.step())

    def enrol(self, items: Items) -> Items:
        return self.inner.enrol(items)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return self.inner.raw_scores(queries, entries, dtype)
