"""Checks of what tasks give, and of their losses and weights."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from cdm._core.rows.probabilities import sum_errors
from cdm._engine.threads import threads_for
from cdm._measures.tasks.losses import Loss, check_loss
from cdm._util.types import Array, Doubles, Floats, FloatType
from cdm._util.validation import answer_dtype, is_sparse, missing_values

# By bytes a number. Probabilities often pass through float32 on their way to float64.
_SUM_TOLERANCE = {2: 1e-2, 4: 1e-4}
_FINEST_SUM_TOLERANCE = 1e-5


def _is_listed(loss: Any) -> bool:
    """Whether this is one loss for each task, rather than the rows of one matrix."""
    if isinstance(loss, np.ndarray):
        return loss.ndim == 3
    return isinstance(loss, list | tuple) and any(
        item is None or isinstance(item, str) or np.asarray(item, object).ndim > 1 for item in loss
    )


def check_losses(loss: Any, n_tasks: int) -> list[Loss]:
    """One loss for all tasks, or one each, as one each."""
    if not _is_listed(loss):
        return [check_loss(loss)] * n_tasks
    if len(loss) != n_tasks:
        raise ValueError(
            f"loss lists {len(loss)} losses for {n_tasks} tasks. Pass one for all, or one each."
        )
    return [check_loss(item, name=f"loss[{task}]") for task, item in enumerate(loss)]


def is_zero_one(loss: Any) -> bool:
    """Whether an unchecked argument asks for the 0/1 loss in every task."""
    return loss is None or (isinstance(loss, list | tuple) and all(item is None for item in loss))


def check_weights(weights: Any, n_tasks: int) -> Doubles:
    """The weights, scaled to sum to 1."""
    if weights is None:
        return np.full(n_tasks, 1 / n_tasks)
    try:
        array = np.array(weights, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"weights must be numbers, one a task, not {weights!r}.") from None
    if array.shape != (n_tasks,):
        raise ValueError(f"weights has shape {array.shape} for {n_tasks} tasks. Pass one a task.")
    if not (np.isfinite(array).all() and array.min() >= 0 and array.max() > 0):
        raise ValueError(f"weights must be finite, not negative and not all zero, but are {array}.")
    array /= array.max()  # The sum could overflow.
    array /= array.sum()
    return array


def as_outputs(outputs: Any, name: str) -> Array:
    """An array in which 1 and "1" stay different."""
    if is_sparse(outputs):
        raise TypeError(f"{name} is sparse. Make it dense with toarray().")
    if np.ma.isMaskedArray(outputs) and np.ma.is_masked(outputs):
        raise ValueError(f"{name} has masked values. Fill them in or drop their rows.")
    try:
        array = np.asarray(outputs)
    except ValueError:
        raise ValueError(
            f"{name} is ragged. Give it one row an item, each of the same shape; pad the "
            "probabilities of a task with fewer classes with zeros."
        ) from None
    if isinstance(outputs, list | tuple) and array.dtype.kind in "US":
        return np.array(outputs, object)
    return array


def _place(position: Sequence[int]) -> str:
    return ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), position, strict=False))


def check_hard_labels(labels: Array, name: str) -> Array:
    if labels.dtype.kind in "biu":
        return labels
    if labels.dtype.kind == "O":
        for kind in set(map(type, labels.flat)):
            if not issubclass(kind, Hashable):
                raise TypeError(
                    f"{name} holds a {kind.__name__}. Use strings or numbers as labels."
                )
    missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else missing_values(labels)
    if missing.any():
        position = tuple(np.argwhere(missing)[0])
        raise ValueError(
            f"{name} has {labels[position]} at {_place(position)}, which is no label. "
            "Label that row or drop it."
        )
    return labels


def _as_numbers(values: Array, name: str, purpose: str) -> Array:
    if values.dtype.kind == "O":
        values = as_outputs(values.tolist(), name).reshape(values.shape)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers {purpose}, not {values.dtype}.")
    return values


def check_values(values: Array, name: str, dtype: FloatType) -> Doubles:
    """Real values whose squared differences fit in ``dtype``."""
    numbers = np.asarray(_as_numbers(values, name, 'under loss="squared"'), np.float64)
    usable = np.abs(numbers) < math.sqrt(np.finfo(dtype).max) / 2
    if not usable.all():
        position = tuple(np.argwhere(~usable)[0])
        raise ValueError(
            f"{name} has {numbers[position]} at {_place(position)}, whose squared loss is not "
            f"finite in {dtype}. Impute, rescale or drop it."
        )
    return numbers


def check_probabilities(given: Array, name: str) -> tuple[Floats, float]:
    """``(n, classes)`` or ``(n, tasks, classes)`` as flat rows, and how far a sum is from 1."""
    given = _as_numbers(given, name, "as probabilities")
    n_classes, depth = given.shape[-1], math.prod(given.shape[1:])
    if not n_classes:
        raise ValueError(f"{name} has shape {given.shape}. Give each task at least one class.")
    rows = np.require(given, answer_dtype(given), ["C", "A"]).reshape(len(given), depth)
    starts = np.arange(0, depth + 1, n_classes, dtype=np.int64)
    errors = sum_errors(rows, starts, threads_for(8 * rows.size))
    tolerance = _FINEST_SUM_TOLERANCE
    if given.dtype.kind == "f":
        tolerance = _SUM_TOLERANCE.get(given.dtype.itemsize, tolerance)
    if (error := float(errors.max(initial=0))) <= tolerance:
        return rows, error

    row = int(np.argmax(errors > tolerance))
    tasks = rows[row].reshape(-1, n_classes)
    task = int(sum_errors(tasks, starts[:2], 1).argmax())
    place = f"row {row}, task {task}" if given.ndim == 3 else f"row {row}"
    invalid = tasks[task][~(tasks[task] >= 0) | np.isinf(tasks[task])]
    fault = f"include {invalid[0]}" if len(invalid) else f"sum to {tasks[task].sum(dtype=float)}"
    raise ValueError(
        f"{name} has probabilities that {fault} at {place}. They must be non-negative and sum "
        "to 1: normalise them, or apply softmax if they are logits."
    )
