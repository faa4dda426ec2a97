"""Class posteriors from a matrix of P(same), and the checks of such a matrix."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from cdm._reconstruction.factorisation import Reconstruction, reconstruct
from cdm._reconstruction.partial_labels import encode
from cdm._util.types import Array, Floats, Indices, Labels
from cdm._util.validation import answer_dtype
from cdm._util.warn import warn

_DECISIVE_ODDS = 10


def reconstruct_posteriors(
    S: ArrayLike,
    y: Labels,
    *,
    diagonal: Literal["impute", "trust"] = "impute",
    labels_per_class: bool = False,
    unlabelled: Any = -1,
    verbose: bool = False,
) -> Floats:
    """Recover class posteriors from a matrix of P(same) and a few labels (Breuel, sections 3-4).

    Parameters
    ----------
    S : array-like of shape (n, n)
        The probability that each two rows share a class. It may be noisy or asymmetric, and
        noise may take it outside [0, 1], as far as [-1, 2].
    y : array-like of shape (n,)
        Each row's label, or ``unlabelled``. Every class needs at least one labelled row.
    diagonal : {"impute", "trust"}, default="impute"
        The true diagonal is the sum of a row's squared posteriors, not 1. "impute" ignores the
        given one, even if NaN, and needs ``2 * classes - 1`` rows.
    labels_per_class : bool, default=False
        Whether the number of labels of each class was chosen rather than left to chance. The
        class shares then come from the unlabelled rows, which must sample the population.
    unlabelled : scalar or None, default=-1
        The value of ``y``, possibly NaN, that marks a row without a label. None means no row.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    ndarray of shape (n, classes)
        Probabilities, with columns in the order of the sorted labels; float32 if ``S`` is.

    Warns
    -----
    UserWarning
        If the labels favour their naming of the classes over another by less than 10 to 1.

    Examples
    --------
    >>> import cdm
    >>> import numpy as np
    >>> P = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.3, 0.7]])
    >>> cdm.reconstruct_posteriors(P @ P.T, ["cat", "dog", -1, -1]).round(3)
    array([[0.9, 0.1],
           [0.2, 0.8],
           [0.6, 0.4],
           [0.3, 0.7]])
    """
    matrix = as_floats(S, "S")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"S has shape {matrix.shape}. Give the square matrix of all pairs.")
    classes, codes = encode(y, len(matrix), unlabelled)
    check_options(codes, diagonal, labels_per_class)
    impute = diagonal == "impute"
    check_probabilities(matrix, "S", skip_diagonal=impute)
    result = reconstruct(matrix, codes, impute=impute, per_class=labels_per_class, verbose=verbose)
    warn_if_undecided(result, classes)
    return result.posteriors.astype(matrix.dtype, copy=False)


def as_floats(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a matrix, with rows of equal length.") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a dense matrix of real numbers, got dtype {array.dtype}.")
    return array.astype(answer_dtype(array), copy=False)


def check_probabilities(matrix: Floats, name: str, *, skip_diagonal: bool) -> None:
    # Wide enough for unclipped noise, narrow enough to catch log ratios.
    sound = (matrix >= -1) & (matrix <= 2)
    if skip_diagonal:
        np.fill_diagonal(sound, True)
    if not sound.all():
        row, column = np.unravel_index(sound.argmin(), sound.shape)
        raise ValueError(
            f"{name} is {matrix[row, column]} in row {row}, column {column}. Give the probability "
            "of the same class for every pair, not NaN, a similarity or a distance."
        )


def check_options(codes: Indices, diagonal: str, labels_per_class: bool) -> None:
    if not isinstance(diagonal, str) or diagonal not in ("impute", "trust"):
        raise ValueError(f"diagonal must be 'impute' or 'trust', got {diagonal!r}.")
    if not isinstance(labels_per_class, bool | np.bool_):
        raise TypeError(f"labels_per_class must be True or False, got {labels_per_class!r}.")
    n_classes = codes.max() + 1
    if diagonal == "impute" and len(codes) < 2 * n_classes - 1:
        raise ValueError(
            f"diagonal='impute' needs {2 * n_classes - 1} rows for {n_classes} classes, got "
            f"{len(codes)}. Add rows, labelled or not, or pass diagonal='trust'."
        )
    if labels_per_class and np.count_nonzero(codes < 0) < 2:
        raise ValueError(
            "labels_per_class=True takes the class shares from unlabelled rows, but y has fewer "
            "than two. Add a sample of the population, marked with the value of unlabelled."
        )


def warn_if_undecided(result: Reconstruction, classes: Array) -> None:
    if result.log_odds < np.log(_DECISIVE_ODDS):
        doubtful = classes[result.rival != np.arange(len(classes))].tolist()
        warn(
            f"The labels cannot decide which class is which among {doubtful}: they favour the "
            f"chosen naming over another by only {np.exp(result.log_odds):.2g} to 1. Label more "
            "rows of these classes, the less ambiguous the better.",
        )
