"""The preprocessing that Kaldi's recipes apply to vectors before PLDA."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError

from cdm._base.estimator import Estimator
from cdm._util.columns import Columns
from cdm._util.types import Array, Floats, Labels, Rows
from cdm._util.validation import check_matrix, check_option, check_training_shape
from cdm.kaldi._files import FilePath, file_name
from cdm.kaldi._npz import read_npz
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
    input_norm : bool or "unit", default=False
        The same, between the mean and the matrix, as VBx and pyannote do.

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
        input_norm: LengthNorm = False,
    ) -> None:
        self.mean = mean
        self.matrix = matrix
        self.length_norm = length_norm
        self.input_norm = input_norm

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
        count, names = transform.columns.count, transform.columns.names
        if input_features is not None:
            if names and not np.array_equal(names, input_features):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if count not in (None, np.size(input_features)):
                raise ValueError(f"input_features should have length equal to the {count} columns.")
        if matrix is not None or mean is not None:
            n_outputs = len(matrix if matrix is not None else np.asarray(mean))
        elif input_features is not None:
            n_outputs = np.size(input_features)
        elif hasattr(self, "n_features_in_"):
            n_outputs = self.n_features_in_
        else:
            raise NotFittedError("The columns are unknown. Call fit or pass input_features.")
        return np.array([f"vectortransformer{i}" for i in range(n_outputs)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fitted_transform(self) -> VectorTransform:
        columns = Columns.recorded_on(self)
        return VectorTransform.checked(
            self.mean, self.matrix, self.length_norm, columns, self.input_norm
        )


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
    arrays: dict[str, Any] = {}
    for argument, path in [("mean", mean), ("matrix", matrix)]:
        if path is not None:
            reader = open_object(file_name(path, argument))
            array = reader.vector() if argument == "mean" else reader.matrix()
            reader.expect_end()
            arrays[argument] = finite_doubles(array, reader.name)
    transformer = VectorTransformer(**arrays, length_norm=length_norm)
    transformer._fitted_transform()
    return transformer


def read_xvec_transform(
    path: FilePath, *, convention: Literal["pyannote", "vbx"]
) -> VectorTransformer:
    """Read ``xvec_transform.npz``, which comes before the PLDA of pyannote or VBx.

    Parameters
    ----------
    path : str or path-like
        An .npz file with ``mean1`` of shape (D,), ``lda`` (D, d) and ``mean2`` (d,).
    convention : "pyannote" or "vbx"
        Whose model it is. Both normalise twice, pyannote to the root of the width and VBx to 1.
        The file does not say which, and the wrong one gives wrong scores.

    Examples
    --------
    >>> np.savez("xvec_transform.npz", mean1=np.zeros(4), lda=np.eye(4), mean2=np.zeros(4))
    >>> transformer = cdm.kaldi.read_xvec_transform("xvec_transform.npz", convention="pyannote")
    >>> transformer.transform([[5, 0, 0, 0]])
    array([[2., 0., 0., 0.]])
    """
    is_vbx = check_option(convention, "convention", ["pyannote", "vbx"]) == "vbx"
    arrays = read_npz(name := file_name(path), ["mean1", "lda", "mean2"], "xvec_transform.npz")
    mean1, lda, mean2 = (finite_doubles(array, name) for array in arrays)
    if lda.shape != mean1.shape + mean2.shape or not mean1.ndim == mean2.ndim == 1:
        raise ValueError(
            f"{name}: lda has shape {lda.shape}, but mean1 has {mean1.shape} and mean2 "
            f"{mean2.shape}. Take all three from one model."
        )
    norm: LengthNorm = "unit" if is_vbx else True
    matrix = np.column_stack([lda.T, -mean2])
    return VectorTransformer(mean1, matrix, length_norm=norm, input_norm=norm)
