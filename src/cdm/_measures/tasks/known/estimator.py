"""The canonical distance of tasks that are known as functions or fitted estimators."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.utils import Tags

from cdm._base.loss import LossMeasure
from cdm._base.scorer import Kind
from cdm._measures.tasks.calls import task_rows
from cdm._measures.tasks.checks import check_losses, check_weights, is_zero_one
from cdm._measures.tasks.known.scorer import TaskScorer, function_of, owner_of
from cdm._measures.tasks.losses import Loss
from cdm._measures.tasks.outputs import Task
from cdm._util.columns import Columns
from cdm._util.types import Labels, Rows


class TaskCDM(LossMeasure[TaskScorer]):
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
        rows = task_rows(X, "X", finite=self._fitted_record().calls_functions)
        Columns.of(self, X, rows.shape).record_on(self)
        return self

    def _score_kind(self) -> Kind:
        return "probability" if is_zero_one(self.loss) else "loss"

    def _fitted_record(self) -> TaskScorer:
        described = tuple(self._described())
        weights, columns = check_weights(self.weights, len(described)), Columns.recorded_on(self)
        return TaskScorer(tuple(self.tasks), described, weights, columns=columns)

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
            name, owner = f"tasks[{position}]", owner_of(task)
            if isinstance(task, type) or not callable(function_of(task)):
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
