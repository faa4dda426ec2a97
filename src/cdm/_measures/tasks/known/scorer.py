"""Calling known tasks, and scoring what they give."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cdm._base.scorer import Kind, Scorer
from cdm._core.forms.form import Dense
from cdm._engine.bilinear import with_codes
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._measures.tasks.calls import fitted_task_rows, once_a_row, task_dtype
from cdm._measures.tasks.losses import is_symmetric, least_loss
from cdm._measures.tasks.outputs import Task, encoded, is_bilinear, task_scores
from cdm._util.types import Doubles, FloatType, Rows
from cdm._util.validation import is_instance


class TaskScorer(Scorer):
    tasks: tuple[Any, ...]
    described: tuple[Task, ...]
    weights: Doubles

    @property
    def kind(self) -> Kind:
        return "probability" if all(task.loss is None for task in self.described) else "loss"

    @property
    def symmetric(self) -> bool:
        return all(is_symmetric(task.loss) for task in self.described)

    @property
    def least_loss(self) -> float:
        return least_loss(*(task.loss for task in self.described))

    @property
    def calls_functions(self) -> bool:
        return not all(hasattr(owner_of(task), "fit") for task in self.tasks)

    def check(self, X: Rows, name: str) -> Rows:
        return fitted_task_rows(self.columns, X, name, finite=self.calls_functions)

    def dtype(self, rows: Rows) -> FloatType:
        return task_dtype(rows)

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        if not rows.shape[0]:  # Estimators refuse to predict for no rows.
            return Items({"nothing": np.empty(0)})
        apply = once_a_row(rows, frames=not self.calls_functions)
        outputs = [
            apply(partial(_output, task, description.name), description.name)
            for task, description in zip(self.tasks, self.described, strict=True)
        ]
        return encoded(self.described, outputs, dtype)

    def enrol(self, items: Items) -> Items:
        return with_codes(items) if is_bilinear(items) else items

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        if "nothing" in queries.columns or "nothing" in entries.columns:
            return Compiled(Dense(np.empty((len(queries), len(entries)))), dtype)
        return task_scores(self.described, -self.weights, queries, entries, dtype)


def function_of(task: Any) -> Callable[[Rows], Any]:
    function: Callable[[Rows], Any] = getattr(task, "predict_proba", getattr(task, "predict", task))
    return function


def _output(task: Any, name: str, rows: Rows) -> Any:
    """What a task gives. A scikit-learn model's several outputs must not pass for probabilities."""
    output = function_of(task)(rows)
    if not is_instance(owner_of(task), "sklearn.base", "BaseEstimator"):
        return output
    if hasattr(task, "predict_proba") or getattr(task, "__name__", None) == "predict_proba":
        several = isinstance(output, list)
    else:
        output = np.asarray(output)
        output = output[:, 0] if output.shape[1:] == (1,) else output
        several = output.ndim > 1
    if several:
        raise ValueError(
            f"{name} has several targets. Make each a task of its own, such as "
            "lambda X: model.predict(X)[:, 0]."
        )
    return output


def owner_of(task: Any) -> Any:
    """The estimator whose prediction method this is, or the task itself."""
    predicts = getattr(task, "__name__", None) in ("predict", "predict_proba")
    return getattr(task, "__self__", task) if predicts else task
