"""The canonical distance of tasks that are known as functions or fitted estimators."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags

from cdm._base.loss import Loss, TaskMeasure, is_non_negative, is_symmetric
from cdm._core.forms.form import Dense
from cdm._engine.bilinear import with_codes
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._measures.tasks.calls import fitted_task_rows, once_a_row, task_dtype, task_rows
from cdm._measures.tasks.checks import check_losses, check_weights, is_zero_one
from cdm._measures.tasks.outputs import Task, encoded, is_bilinear, task_scores
from cdm._util.types import FloatType, Labels, Rows
from cdm._util.validation import record_columns


class TaskCDM(TaskMeasure):
    """The expected loss of giving a query its neighbour's label, over tasks that are known.

    This is `canonical_distance` (Minka's eqs. 1-4) of what the tasks give. It needs no `fit`, and
    the tasks keep theirs through ``clone``. It has `p_same` under the 0/1 loss only.

    Parameters
    ----------
    tasks : list of functions or fitted estimators
        A function takes ``n`` rows and gives ``(n,)`` labels of any type, ``(n,)`` real values or
        ``(n, n_classes)`` probabilities. An estimator is asked for ``predict_proba`` if it has
        that, and otherwise for ``predict``; pass ``classifier.predict`` for its hard labels. Kinds
        and numbers of classes may be mixed. Rows may be anything that the tasks take, such as
        frames, images or strings; a row's output must depend on that row alone.
    loss : None, "squared", array-like of shape (n_classes, n_classes), or a list of these
        ``loss[predicted, true]`` is the cost of taking the neighbour's class when the query's is
        the true one. Classes are in the order of an estimator's ``classes_``, and a function's
        labels are positions. None is the 0/1 loss. A list gives each task its own.
    weights : array-like of shape (n_tasks,), optional
        How likely each task is, up to a factor. By default, equally.

    Notes
    -----
    Integer labels are compared as they are. A gallery numbers any others anew on the first search
    after each change, so give integers if you alternate between adding and searching.

    Examples
    --------
    >>> tasks = [lambda X: X[:, 0] > 170, lambda X: np.where(X[:, 1] < 18, "child", "adult")]
    >>> measure = cdm.TaskCDM(tasks, weights=[1, 3])
    >>> measure.distance([[180, 30]], [[175, 60], [160, 30], [180, 16]])
    array([[0.  , 0.25, 0.75]])
    """

    def __init__(
        self, tasks: Sequence[Any], *, loss: Any = None, weights: ArrayLike | None = None
    ) -> None:
        self.tasks = tasks
        self.loss = loss
        self.weights = weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = False
        tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        settings = copy.deepcopy({"loss": self.loss, "weights": self.weights})
        return type(self)(copy.copy(self.tasks), **settings)

    def fit(self, X: Rows, y: Labels | None = None) -> Self:
        """Check the arguments, and note the columns of ``X``. Nothing is learnt."""
        check_weights(self.weights, len(self._described()))
        rows = task_rows(X, "X", finite=self._calls_functions)
        if len(rows.shape) > 1:
            record_columns(self, X, rows.shape[1])
        else:
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
        return self

    @property
    def _symmetric(self) -> bool:
        return all(map(is_symmetric, self._losses()))

    @property
    def _non_negative(self) -> bool:
        return all(map(is_non_negative, self._losses()))

    @property
    def _gives_p_same(self) -> bool:
        return is_zero_one(self.loss)

    @property
    def _calls_functions(self) -> bool:
        return not all(hasattr(_owner(task), "fit") for task in self.tasks)

    def _losses(self) -> list[Loss]:
        if not isinstance(self.tasks, list | tuple):
            raise TypeError(
                f"tasks must be a list of functions or fitted estimators, not {self.tasks!r}. "
                "Put a single task in a list."
            )
        if not self.tasks:
            raise ValueError("tasks is empty. Pass at least one function or fitted estimator.")
        return check_losses(self.loss, len(self.tasks))

    def _described(self) -> list[Task]:
        described = []
        for position, (loss, task) in enumerate(zip(self._losses(), self.tasks, strict=True)):
            name, owner = f"tasks[{position}]", _owner(task)
            if isinstance(task, type) or not callable(_function(task)):
                raise TypeError(f"{name} must be a function or a fitted estimator, not {task!r}.")
            if loss is None and hasattr(owner, "__sklearn_tags__") and is_regressor(owner):
                raise ValueError(
                    f"{name} is a regressor, and the 0/1 loss would ask whether two of its values "
                    'are equal. Pass loss="squared", or a list with one loss a task.'
                )
            classes = None if loss is None else getattr(owner, "classes_", None)
            known = classes if isinstance(classes, np.ndarray) else None
            described.append(Task(f"The output of {name}", loss, known))
        return described

    def _check_rows(self, X: Rows, name: str) -> Rows:
        check_weights(self.weights, len(self._losses()))
        return fitted_task_rows(self, X, name, finite=self._calls_functions)

    def _dtype(self, rows: Rows) -> FloatType:
        return task_dtype(rows)

    def _encode(self, rows: Rows, dtype: FloatType) -> Items:
        described = self._described()
        if not rows.shape[0]:  # Estimators refuse to predict for no rows.
            return Items({"nothing": np.empty(0)})
        apply = once_a_row(rows, frames=not self._calls_functions)
        outputs = [
            apply(partial(_output, task, description.name), description.name)
            for task, description in zip(self.tasks, described, strict=True)
        ]
        return encoded(described, outputs, dtype)

    def _enrol(self, items: Items) -> Items:
        return with_codes(items) if is_bilinear(items) else items

    def _scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        if "nothing" in queries.columns or "nothing" in entries.columns:
            return Compiled(Dense(np.empty((len(queries), len(entries)))), dtype)
        weights = check_weights(self.weights, len(self.tasks))
        return task_scores(self._described(), -weights, queries, entries, dtype)


def _function(task: Any) -> Callable[[Rows], Any]:
    function: Callable[[Rows], Any] = getattr(task, "predict_proba", getattr(task, "predict", task))
    return function


def _output(task: Any, name: str, rows: Rows) -> Any:
    """What a task gives. A scikit-learn model's several outputs must not pass for probabilities."""
    output = _function(task)(rows)
    if not isinstance(_owner(task), BaseEstimator):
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


def _owner(task: Any) -> Any:
    """The estimator whose prediction method this is, or the task itself."""
    predicts = getattr(task, "__name__", None) in ("predict", "predict_proba")
    return getattr(task, "__self__", task) if predicts else task
