"""Scores of the class probabilities that models give, for one task or several."""

from typing import Any

import numpy as np

from cdm._base.scorer import Kind, Scorer
from cdm._core.forms.per_task import SquaredDifferences
from cdm._engine.bilinear import BilinearScores, plain_entries, with_codes
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._measures.tasks.calls import fitted_task_rows, once_a_row, task_dtype
from cdm._measures.tasks.checks import check_probabilities, is_zero_one
from cdm._measures.tasks.expected_loss import ExpectedLoss
from cdm._measures.tasks.losses import is_symmetric, least_loss
from cdm._measures.tasks.posterior.discriminant import Discriminant
from cdm._util.types import Array, Doubles, FloatType, Rows


class PosteriorScorer(Scorer):
    models: list[Any]  # for each task, a Discriminant or a user's classifier
    sizes: list[int]  # of each task, in classes
    matrices: list[Doubles | None] | None  # None under form="difference"; an item is None for 0/1

    @property
    def kind(self) -> Kind:
        return "probability" if self.matrices is not None and is_zero_one(self.matrices) else "loss"

    @property
    def symmetric(self) -> bool:
        return all(map(is_symmetric, self.matrices or []))

    @property
    def least_loss(self) -> float:
        return least_loss(*self.matrices or [])

    @property
    def built_in(self) -> bool:
        return isinstance(self.models[0], Discriminant)

    def check(self, X: Rows, name: str) -> Rows:
        if self.built_in:
            return super().check(X, name)
        return fitted_task_rows(self.columns, X, name, finite=False)

    def dtype(self, rows: Rows) -> FloatType:
        return task_dtype(rows)

    def _posteriors(self, rows: Rows) -> list[Array]:
        if self.built_in:
            return [model.posteriors(rows) for model in self.models]
        if not rows.shape[0]:  # Estimators refuse to predict for no rows.
            return [np.empty((0, size)) for size in self.sizes]
        apply, name, posteriors = once_a_row(rows, frames=True), "estimator.predict_proba", []
        for model, size in zip(self.models, self.sizes, strict=True):
            output = apply(model.predict_proba, name)
            if output.shape[1:] != (size,):
                raise ValueError(f"{name} has shape {output.shape}, but must give {size} classes.")
            posteriors.append(check_probabilities(output, name)[0])
        return posteriors

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        vectors = np.ascontiguousarray(np.hstack(self._posteriors(rows)), np.float64)
        if self.matrices is None:
            return Items({"posterior": vectors})
        return plain_entries(vectors, np.zeros(len(vectors)), dtype)

    def enrol(self, items: Items) -> Items:
        return items if self.matrices is None else with_codes(items)

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        weight = -1 / len(self.sizes)
        if self.matrices is None:
            weights = np.full(sum(self.sizes), weight)
            form = SquaredDifferences(queries["posterior"], entries["posterior"], weights, True)
            return Compiled(form, dtype)
        loss = ExpectedLoss(self.sizes, self.matrices, np.full(len(self.sizes), weight))
        return BilinearScores([loss.term(queries["vector"], entries)], dtype)
