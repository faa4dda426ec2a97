"""The preprocessing that Kaldi's recipes apply to vectors before PLDA."""

from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

from cdm._engine.projection import project
from cdm._util.saveable import saved_as
from cdm._util.types import Array, Doubles, Floats, Labels, Rows
from cdm.kaldi._files import FilePath, file_name
from cdm.kaldi._objects import finite_doubles, open_object

LengthNorm: TypeAlias = bool | Literal["unit"]


@saved_as("VectorTransformer")
class VectorTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Subtract a mean, apply a matrix, then normalise the length; each step is optional.

    These are Kaldi's `ivector-subtract-global-mean`, `transform-vec` and
    `ivector-normalize-length`. Nothing is learnt, so `fit` is optional. A row's result does not
    depend on the rows beside it, and `cdm.save` can write it as part of `cdm.Preprocessed`.

    Parameters
    ----------
    mean : array-like of shape (n_features,), optional
        Subtracted from each row.
    matrix : array-like of shape (n_outputs, n_features) or (n_outputs, n_features + 1), optional
        Multiplies each row. As in Kaldi, one extra column makes it affine: that column is added.
    length_norm : bool or "unit", default=False
        True scales each result to length ``sqrt(n_outputs)``, as Kaldi does, and "unit" to length
        1, as VBx does. A zero vector stays zero.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen by `fit`.

    Examples
    --------
    >>> from cdm import kaldi
    >>> transformer = kaldi.VectorTransformer([1, 1], [[1, 0, 0], [0, 2, 2]], length_norm="unit")
    >>> transformer.transform([[4, 2]])
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        mean: ArrayLike | None = None,
        matrix: ArrayLike | None = None,
        *,
        length_norm: LengthNorm = False,
    ) -> None:
        self.mean = mean
        self.matrix = matrix
        self.length_norm = length_norm

    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Check the parameters against X, of shape (n_rows, n_features), and note its columns."""
        # On a copy first, so that a failure leaves this one as it was.
        rows = type(self)()._check_rows(X, reset=True)
        _check_width(*self._checked_parameters(), rows.shape[1])
        validate_data(self, X, skip_check_array=True)
        return self

    def transform(self, X: Rows) -> Floats:
        """Map (n_rows, n_features) to (n_rows, n_outputs); float32 or float16 gives float32."""
        mean, matrix = self._checked_parameters()
        rows = self._check_rows(X, reset=False)
        width = rows.shape[1]
        _check_width(mean, matrix, width)
        result = np.array(rows, np.float64, order="C")
        with np.errstate(over="ignore", invalid="ignore"):
            if mean is not None:
                result -= mean
            if matrix is not None:
                result = project(result, np.require(matrix[:, :width], np.float64, ["C", "A"]))
                if matrix.shape[1] > width:
                    result += matrix[:, width]
            if self.length_norm:
                _normalise(result, 1 if self.length_norm == "unit" else np.sqrt(result.shape[1]))
            output: Floats = result.astype(np.promote_types(rows.dtype, np.float32), copy=False)
        if not (finite := np.isfinite(output).all(axis=1)).all():
            raise ValueError(f"Row {finite.argmin()} of X overflows {output.dtype}. Scale it down.")
        return output

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the outputs ``vectortransformer0`` and so on."""
        mean, matrix = self._checked_parameters()
        if matrix is not None or mean is not None:
            n_outputs = len(matrix if matrix is not None else np.asarray(mean))
        elif input_features is not None:
            n_outputs = np.size(input_features)
        elif hasattr(self, "n_features_in_"):
            n_outputs = self.n_features_in_
        else:
            raise ValueError("The number of columns is unknown. Call fit or pass input_features.")
        return np.array([f"vectortransformer{i}" for i in range(n_outputs)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_rows(self, X: Rows, *, reset: bool) -> Floats:
        if isinstance(X, np.ndarray) and not X.dtype.isnative:
            X = X.astype(X.dtype.newbyteorder())
        rows: Floats = validate_data(
            self,
            X,
            reset=reset,
            dtype=[np.float64, np.float32, np.float16],
            ensure_all_finite=False,
            ensure_min_samples=int(reset),
        )
        if not (finite := np.isfinite(rows)).all():
            row, column = np.argwhere(~finite)[0]
            raise ValueError(f"X has NaN or infinity in row {row}, column {column}. Drop that row.")
        return rows

    def _checked_parameters(self) -> tuple[Doubles | None, Doubles | None]:
        is_unit = isinstance(self.length_norm, str) and self.length_norm == "unit"
        if not (is_unit or isinstance(self.length_norm, bool | np.bool_)):
            raise ValueError(
                f"length_norm must be True, False or 'unit', got {self.length_norm!r}."
            )
        mean = _check_parameter(self.mean, "mean", 1)
        matrix = _check_parameter(self.matrix, "matrix", 2)
        if mean is not None and matrix is not None and matrix.shape[1] - len(mean) not in (0, 1):
            raise ValueError(
                f"mean has {len(mean)} values, so matrix needs {len(mean)} or {len(mean) + 1} "
                f"columns, but its shape is {matrix.shape}. Take both from one model."
            )
        return mean, matrix


def read_transform(
    mean: FilePath | None = None, matrix: FilePath | None = None, *, length_norm: LengthNorm = False
) -> VectorTransformer:
    """Read a recipe's ``mean.vec`` and ``transform.mat`` as a scikit-learn transformer.

    Parameters
    ----------
    mean, matrix : str or path-like, optional
        A Kaldi vector, and a linear or affine Kaldi matrix; binary or text.
    length_norm : bool or "unit", default=False
        See `VectorTransformer`. Kaldi's VoxCeleb and SRE16 recipes need True.

    Returns
    -------
    VectorTransformer
        Ready to use, with its parameters in float64.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cdm import kaldi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "mean.vec")
    ...     _ = path.write_text(" [ 1 2.5 ]")
    ...     kaldi.read_transform(mean=path).transform([[3, 3]])
    array([[2. , 0.5]])
    """
    arrays = {}
    for argument, path in [("mean", mean), ("matrix", matrix)]:
        if path is not None:
            reader = open_object(file_name(path, argument))
            array = reader.vector() if argument == "mean" else reader.matrix()
            reader.expect_end()
            arrays[argument] = finite_doubles(array, reader.name)
    transformer = VectorTransformer(**arrays, length_norm=length_norm)
    transformer._checked_parameters()
    return transformer


def _check_parameter(value: ArrayLike | None, name: str, n_axes: int) -> Doubles | None:
    if value is None:
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of numbers. For a file, use read_transform.")
    if array.ndim != n_axes or array.size == 0:
        raise ValueError(f"{name} must be {n_axes}-D and not empty, got shape {array.shape}.")
    return finite_doubles(array, name)


def _check_width(mean: Doubles | None, matrix: Doubles | None, width: int) -> None:
    if mean is not None and len(mean) != width:
        expected = f"mean has {len(mean)} values"
    elif matrix is not None and matrix.shape[1] - width not in (0, 1):
        expected = f"matrix takes {matrix.shape[1]}, or {matrix.shape[1] - 1} if it is affine"
    else:
        return
    raise ValueError(f"X has {width} columns, but {expected}. Use the vectors of this model.")


def _normalise(rows: Doubles, length: float) -> None:
    # By the largest value first, so that no square overflows or vanishes.
    largest = np.abs(rows).max(axis=1, keepdims=True)
    np.divide(rows, largest, out=rows, where=largest > 0)
    rows *= length / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
