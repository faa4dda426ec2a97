"""The scorer of one Gaussian model."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cdm._base.scorer import EvidenceScorer
from cdm._engine.bilinear import BilinearScores
from cdm._engine.items import Items
from cdm._engine.scores import Scores
from cdm._engine.steps import Embedding
from cdm._measures.gaussian.estimate import Estimate
from cdm._measures.gaussian.shrinkage import Shrinkage
from cdm._measures.gaussian.space import KALDI_NORMS, GaussianSpace
from cdm._util.columns import Columns
from cdm._util.types import Doubles, Floats, FloatType, Indices, Rows
from cdm._util.validation import answer_dtype


@dataclass(frozen=True)
class Origin:
    """How a model came about. It has no bearing on the scores."""

    estimate: Estimate | None = None
    """Before shrinkage, for adaptation. None for a model that was given."""
    shrinkage: Shrinkage = field(default_factory=Shrinkage)
    rank: int | None = None
    n_iter: int = 0
    imported: bool = False
    """Whether another tool estimated it."""


class GaussianScorer(EvidenceScorer):
    space: GaussianSpace
    marginal: bool = True
    origin: Origin = field(default_factory=Origin, compare=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # Its matrices can be large, and nothing in it belongs to the user.

    @property
    def needs_calibration(self) -> bool:
        return self.calibration is None and (self.origin.imported or bool(self.origin.estimate))

    @property
    def takes_sets(self) -> bool:
        # Kaldi's rules are rules for sets, and a joint density cannot tell modes apart.
        given = self.origin.imported or self.origin.estimate is None
        return given or self.space.length_norm in KALDI_NORMS or not self.marginal

    @property
    def spectrum(self) -> Doubles | None:
        return self.space.psi if self.marginal else None

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        if self.marginal:
            return self._finished(self.space.encode(rows, dtype, self.gain))
        return self.encode_with_evidence(rows, dtype)

    def embedding(self, sizes: Indices) -> Embedding | None:
        return self.space.embedding(sizes) if self.marginal else None

    def encode_with_evidence(self, rows: Rows, dtype: FloatType) -> Items:
        items = self.space.encode_with_evidence(rows, dtype, self.gain)[0]
        # Without the stretch, sets are averages of normalised rows, which have a density.
        columns = {name: column for name, column in items.columns.items() if name != "stretch"}
        return self._finished(Items(columns))

    @property
    def sums(self) -> tuple[str, ...] | None:
        return ("scatter",)

    def pool(self, items: Items, owners: Indices, n_sets: int, dtype: FloatType) -> Items:
        return self._finished(self.space.pool(items, owners, n_sets, dtype, self.gain))

    def _finished(self, items: Items) -> Items:
        return self.space.with_bias(items, None if self.marginal else self.log_evidence(items))

    def enrol(self, items: Items) -> Items:
        return self.space.with_codes(items)

    def log_evidence(self, items: Items) -> Doubles:
        return self.space.log_evidence(items)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        return BilinearScores([self.space.term(queries, entries)], dtype)


@dataclass(frozen=True)
class FisherFeatures:
    """`GaussianCDM.transform`."""

    space: GaussianSpace
    count: int
    columns: Columns

    def transform(self, X: Rows) -> Floats:
        rows = self.columns.matrix(X, "X")
        return np.ascontiguousarray(self.space.features(rows)[:, : self.count], answer_dtype(rows))
