"""The ``loss`` argument."""

from typing import Any, Literal, TypeAlias

import numpy as np

from cdm._util.types import Doubles

# A matrix ``[predicted, true]``, the squared difference, or None for 0/1.
Loss: TypeAlias = Doubles | Literal["squared"] | None


def check_loss(loss: Any, n_classes: int | None = None, name: str = "loss") -> Loss:
    """None, ``"squared"``, or a float64 copy of a square matrix (for ``n_classes``, if given)."""
    if loss is None:
        return None
    expected = f'{name} must be None, "squared" or a square matrix of numbers [predicted, true]'
    if isinstance(loss, str):
        if loss != "squared":
            raise ValueError(f"{expected}, not {loss!r}.")
        return "squared"
    try:
        matrix = np.array(loss, order="C")
    except ValueError:
        raise ValueError(f"{expected}, but its rows differ in length.") from None
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{expected}, not {loss!r}.")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{expected}, not of shape {matrix.shape}.")
    if n_classes is not None and len(matrix) != n_classes:
        raise ValueError(
            f"{name} has shape {matrix.shape}, but there are {n_classes} classes. "
            "Give it one row and one column a class, in sorted order."
        )
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{name}[{row}, {column}] is {matrix[row, column]}. Use finite costs.")
    return matrix.astype(np.float64)


def loss_matrix(loss: Any, classes: Any, name: str = "loss") -> Doubles:
    """Any ``loss`` argument as a matrix ``[predicted, true]`` over these sorted classes."""
    checked = check_loss(loss, len(classes), name)
    if checked is None:
        return 1 - np.eye(len(classes))
    if not isinstance(checked, str):
        return checked
    values = np.asarray(np.asarray(classes).tolist())
    if values.dtype.kind not in "biuf":
        raise ValueError(
            f'{name}="squared" needs classes that are numbers, not such as {values[0].item()!r}. '
            "Number the classes, or pass a matrix."
        )
    return np.square(np.subtract.outer(values.astype(np.float64), values.astype(np.float64)))


def is_symmetric(loss: Loss) -> bool:
    return not isinstance(loss, np.ndarray) or np.array_equal(loss, loss.T)


def least_loss(*losses: Loss) -> float:
    """See `Scorer.least_loss`."""
    return -np.inf if any(isinstance(loss, np.ndarray) and loss.min() < 0 for loss in losses) else 0
