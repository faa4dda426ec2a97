"""The arithmetic of `VectorTransformer`, which needs no scikit-learn."""

from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cdm._engine.projection import project
from cdm._util.columns import Columns
from cdm._util.types import Doubles, Floats, Rows
from cdm._util.validation import answer_dtype
from cdm.kaldi._objects import finite_doubles

LengthNorm: TypeAlias = bool | Literal["unit"]


@dataclass(frozen=True)
class VectorTransform:
    mean: Doubles | None
    matrix: Doubles | None
    length_norm: LengthNorm
    columns: Columns
    input_norm: LengthNorm = False

    @classmethod
    def checked(
        cls, mean: Any, matrix: Any, length_norm: Any, columns: Columns, input_norm: Any = False
    ) -> Self:
        after, before = (
            _check_norm(length_norm, "length_norm"),
            _check_norm(input_norm, "input_norm"),
        )
        mean = _check_parameter(mean, "mean", 1)
        matrix = _check_parameter(matrix, "matrix", 2)
        if mean is not None and matrix is not None and matrix.shape[1] - len(mean) not in (0, 1):
            raise ValueError(
                f"mean has {len(mean)} values, so matrix needs {len(mean)} or {len(mean) + 1} "
                f"columns, but its shape is {matrix.shape}. Take both from one model."
            )
        return cls(mean, matrix, after, columns, before)

    def transform(self, X: Rows) -> Floats:
        mean, matrix, rows = self.mean, self.matrix, self.columns.matrix(X, "X")
        self.check_width(width := rows.shape[1])
        result = np.array(rows, np.float64, order="C")
        with np.errstate(over="ignore", invalid="ignore"):
            if mean is not None:
                result -= mean
            _normalise(result, self.input_norm)
            if matrix is not None:
                result = project(result, np.require(matrix[:, :width], np.float64, ["C", "A"]))
                if matrix.shape[1] > width:
                    result += matrix[:, width]
            _normalise(result, self.length_norm)
            output: Floats = result.astype(answer_dtype(rows), copy=False)
        if not (finite := np.isfinite(output).all(axis=1)).all():
            raise ValueError(f"Row {finite.argmin()} of X overflows {output.dtype}. Scale it down.")
        return output

    def check_width(self, width: int) -> None:
        mean, matrix = self.mean, self.matrix
        if mean is not None and len(mean) != width:
            expected = f"mean has {len(mean)} values"
        elif matrix is not None and matrix.shape[1] - width not in (0, 1):
            expected = f"matrix takes {matrix.shape[1]}, or {matrix.shape[1] - 1} if it is affine"
        else:
            return
        raise ValueError(f"X has {width} columns, but {expected}. Use the vectors of this model.")


def _check_norm(norm: Any, name: str) -> LengthNorm:
    if isinstance(norm, str) and norm == "unit":
        return "unit"
    if not isinstance(norm, bool | np.bool_):
        raise ValueError(f"{name} must be True, False or 'unit', got {norm!r}.")
    return bool(norm)


def _check_parameter(value: ArrayLike | None, name: str, n_axes: int) -> Doubles | None:
    if value is None:
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of numbers. For a file, use read_transform.")
    if array.ndim != n_axes or array.size == 0:
        raise ValueError(f"{name} must be {n_axes}-D and not empty, got shape {array.shape}.")
    return finite_doubles(array, name)


def _normalise(rows: Doubles, norm: LengthNorm) -> None:
    if not norm:
        return
    length = 1 if norm == "unit" else np.sqrt(rows.shape[1])
    # By the largest value first, so that no square overflows or vanishes.
    largest = np.abs(rows).max(axis=1, keepdims=True)
    np.divide(rows, largest, out=rows, where=largest > 0)
    rows *= length / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
