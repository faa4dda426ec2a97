"""The preprocessing that Kaldi's recipes apply to vectors before PLDA."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from cdm._base.estimator import Estimator
from cdm._util.columns import Columns
from cdm._util.types import Array, Floats, Labels, Rows
from cdm._util.validation import check_matrix, check_training_shape
from cdm.kaldi._files import FilePath, file_name
from cdm.kaldi._objects import finite_doubles, open_object
from cdm.kaldi._transform import LengthNorm, VectorTransform


class VectorTransformer(TransformerMixin, Estimator[None]):  # type: ignore[misc]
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
        rows = check_matrix(X, "X")
        check_training_shape(rows.shape, least_rows=1)
        self._fitted_transform().check_width(rows.shape[1])
        Columns.of(self, X, rows.shape).record_on(self)
        return self

    def transform(self, X: Rows) -> Floats:
        """Map (n_rows, n_features) to (n_rows, n_outputs); float32 or float16 gives float32."""
        return self._fitted_transform().transform(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the outputs ``vectortransformer0`` and so on."""
        transform = self._fitted_transform()
        mean, matrix = transform.mean, transform.matrix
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

    def _fitted_transform(self) -> VectorTransform:
        columns = Columns.recorded_on(self)
        return VectorTransform.checked(self.mean, self.matrix, self.length_norm, columns)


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
    transformer._fitted_transform()
    return transformer
