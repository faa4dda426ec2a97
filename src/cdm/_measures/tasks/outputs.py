"""The outputs of tasks as items, and the forms that compare them.

A task's loss and output decide the column of `Items` that it joins:

``label``   hard labels under the 0/1 loss, compared byte by byte
``value``   real values under the squared loss, subtracted
``vector``  probabilities, and hard labels under a loss matrix: a bilinear form
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cdm._core.forms.form import Form
from cdm._core.forms.per_task import SquaredDifferences, Sum
from cdm._engine.bilinear import BilinearScores, plain_entries
from cdm._engine.items import Items
from cdm._engine.scores import Compiled, Scores
from cdm._measures.tasks.checks import check_hard_labels, check_probabilities, check_values
from cdm._measures.tasks.expected_loss import ExpectedLoss
from cdm._measures.tasks.hard_labels import mismatches, stored_labels
from cdm._measures.tasks.losses import Loss, loss_matrix
from cdm._util.types import FLOAT64, Array, Doubles, FloatType

# A layout has one of these for each task, or else the task's number of classes.
_LABEL, _VALUE = -1, 0
_LAYOUT = "layout"


@dataclass(frozen=True)
class Task:
    name: str  # of its output, in errors
    loss: Loss
    classes: Array | None = None  # None means 0, 1, 2, ...

    def matrix(self, n_classes: int) -> Doubles | None:
        """The loss over this many classes, or None if it is 0/1."""
        if isinstance(self.loss, str):
            classes = np.arange(n_classes) if self.classes is None else self.classes
            return loss_matrix(self.loss, classes)
        if self.loss is not None and len(self.loss) != n_classes:
            raise ValueError(
                f"loss has shape {self.loss.shape}, but {self.name} has {n_classes} classes. "
                "Give it one row and one column a class, or pass a list with one loss a task."
            )
        return self.loss

    def checked(self, output: Array, dtype: FloatType) -> tuple[int, Array]:
        """This task's part of the layout, and its output as it is stored."""
        if output.ndim == 2:
            self.matrix(output.shape[1])
            return output.shape[1], check_probabilities(output, self.name)[0]
        if self.loss is None:
            return _LABEL, stored_labels(check_hard_labels(output, self.name))
        if isinstance(self.loss, str):
            return _VALUE, check_values(output, self.name, dtype)
        classes = np.arange(len(self.loss)) if self.classes is None else self.classes
        self.matrix(len(classes))
        return len(classes), self._certain(check_hard_labels(output, self.name), classes)

    def _certain(self, labels: Array, classes: Array) -> Array:
        """Hard labels as probabilities."""
        positions = {label: position for position, label in enumerate(classes.tolist())}
        found = np.array([positions.get(label, -1) for label in labels.tolist()], np.int64)
        if (found < 0).any():
            row = int(found.argmin())
            raise ValueError(
                f"{self.name} has {labels.tolist()[row]!r} at row {row}, but the loss matrix is "
                f"over the classes {classes}. Number the labels by their rows in that matrix."
            )
        return np.asarray(found[:, None] == np.arange(len(classes)))


def encoded(tasks: Sequence[Task], outputs: Sequence[Array], dtype: FloatType) -> Items:
    """Check outputs, each ``(n,)`` labels or values or ``(n, classes)`` probabilities."""
    parts = [task.checked(output, dtype) for task, output in zip(tasks, outputs, strict=True)]
    n_rows = len(outputs[0])
    # What a function gives is known only from calling it, so items carry their own layout: as the
    # name of an empty column, which survives being sliced, stacked and pickled.
    columns = {" ".join([_LAYOUT, *(str(kind) for kind, _ in parts)]): np.empty((n_rows, 0))}
    if labels := [part for kind, part in parts if kind == _LABEL]:
        columns["label"] = np.column_stack(labels)
    if values := [part for kind, part in parts if kind == _VALUE]:
        columns["value"] = np.column_stack(values)
    if shares := [part for kind, part in parts if kind > _VALUE]:
        vectors = np.ascontiguousarray(np.hstack(shares), np.float64)
        columns.update(plain_entries(vectors, np.zeros(n_rows), dtype).columns)
    return Items(columns)


def _layout(items: Items) -> list[int]:
    name = next(name for name in items.columns if name.startswith(_LAYOUT))
    return [int(kind) for kind in name.split()[1:]]


def is_bilinear(items: Items) -> bool:
    return "vector" in items.columns and not {"label", "value"} & items.columns.keys()


def task_scores(
    tasks: Sequence[Task], weights: Doubles, queries: Items, entries: Items, dtype: FloatType
) -> Scores:
    """The weighted sum of the losses. Weights sum to 1 for distances, to -1 for similarities."""
    layout = _layout(queries)
    for task, own, other in zip(tasks, layout, _layout(entries), strict=True):
        if own != other:
            raise ValueError(
                f"{task.name} differs in shape between the queries and the entries. A task must "
                "give labels every time, or the probabilities of the same classes every time."
            )
    kinds = np.array(layout)
    forms: list[Form] = []
    if len(shared := np.flatnonzero(kinds > _VALUE)):
        sizes = kinds[shared].tolist()
        matrices = [tasks[position].matrix(layout[position]) for position in shared.tolist()]
        term = ExpectedLoss(sizes, matrices, weights[shared]).term(queries["vector"], entries)
        if len(shared) == len(tasks):
            return BilinearScores([term], dtype)
        forms.append(term.form(FLOAT64))
    if (own_weights := weights[kinds == _LABEL]).any():
        # Dividing makes the scale exactly 1 or -1 when these are all the tasks.
        scale = own_weights.sum() / abs(weights.sum())
        forms.append(mismatches(queries["label"], entries, np.abs(own_weights), scale))
    if len(own_weights := weights[kinds == _VALUE]):
        forms.append(SquaredDifferences(queries["value"], entries["value"], own_weights))
    return Compiled(reduce(Sum, forms), dtype)
