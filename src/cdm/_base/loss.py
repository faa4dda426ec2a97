"""Measures whose similarity is minus an expected loss, and the check of a ``loss`` argument."""

from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.utils.metaestimators import available_if

from cdm._base.measure import Measure
from cdm._util.types import Doubles, Floats, Rows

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


def is_non_negative(loss: Loss) -> bool:
    return not isinstance(loss, np.ndarray) or bool(loss.min() >= 0)


def _has_p_same(measure: "TaskMeasure") -> bool:
    if not measure._gives_p_same:
        raise AttributeError("p_same needs a distance that is the chance of different classes.")
    return True


class TaskMeasure(Measure):
    """A measure of Minka's sections 1 and 2. Its `_scores` are minus the distances.

    It is taken to be asymmetric, without `p_same`, and never negative, until a subclass says
    otherwise.
    """

    @property
    def _symmetric(self) -> bool:
        return False

    @property
    def _gives_p_same(self) -> bool:
        """Whether the distance is the probability of different classes. Asked before `fit` too."""
        return False

    @property
    def _non_negative(self) -> bool:
        """Whether a distance below zero could only be rounding. A loss may hold rewards."""
        return True

    def distance(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """The expected loss of giving a query the label of its neighbour.

        It is minus `similarity`, with the same arguments and shapes. It need not be symmetric,
        and an item need not be its own nearest neighbour.
        """
        similarity = self.similarity(X, Y, pairs=pairs, verbose=verbose)
        # Unlike negation, this gives no negative zero.
        distance: Floats = np.subtract(0, similarity, out=similarity)
        return np.maximum(distance, 0, out=distance) if self._non_negative else distance

    @available_if(_has_p_same)  # type: ignore[untyped-decorator]
    def p_same(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        """The probability that two items are of the same class. Shapes as `similarity`.

        Present only where it is ``1 - distance``: for the expected 0/1 loss.
        """
        similarity = self.similarity(X, Y, pairs=pairs, verbose=verbose)
        similarity += 1
        return np.clip(similarity, 0, 1, out=similarity)
