"""The Bayes classifier, recovered from the probability that two rows share a class."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from sklearn.base import ClassifierMixin
from sklearn.utils import _safe_indexing, gen_batches, indexable
from sklearn.utils.validation import _num_samples, check_is_fitted

from cdm._base.measure import Measure
from cdm._base.parts import FitsMeasure, fitted_copy, unfrozen
from cdm._reconstruction.factorisation import Reconstruction, reconstruct
from cdm._reconstruction.partial_labels import choose_references, encode
from cdm._util.progress import progress
from cdm._util.types import Array, Floats, Indices, Labels, Rows
from cdm._util.validation import answer_dtype

_DECISIVE_ODDS = 10
_PAIRS_PER_BLOCK = 2**20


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
    matrix = _as_floats(S, "S")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"S has shape {matrix.shape}. Give the square matrix of all pairs.")
    classes, codes = encode(y, len(matrix), unlabelled)
    _check_options(codes, diagonal, labels_per_class)
    impute = diagonal == "impute"
    _check_probabilities(matrix, "S", skip_diagonal=impute)
    result = reconstruct(matrix, codes, impute=impute, per_class=labels_per_class, verbose=verbose)
    _warn_if_undecided(result, classes)
    return result.posteriors.astype(matrix.dtype, copy=False)


class ReconstructionClassifier(ClassifierMixin, FitsMeasure):  # type: ignore[misc]
    """Classify by the posteriors that a measure's ``p_same`` implies (Breuel, sections 3-4).

    ``fit`` applies `reconstruct_posteriors` to a set of reference rows. A new row's posterior
    is then a linear function of its ``p_same`` with them, projected on the simplex.

    Parameters
    ----------
    measure : measure with ``p_same``, or callable ``(X, Y) -> (len(X), len(Y))``
        A copy of a measure is fitted on the labelled rows. Wrap a fitted one in
        ``sklearn.frozen.FrozenEstimator`` to keep its fit. X is whatever the measure takes.
    prior : "auto" or float in (0, 1), default="auto"
        The chance that two random rows share a class, for a ``p_same`` that takes ``prior``.
        "auto" is the sum of the squared class shares: those of the labels or, with
        ``labels_per_class``, the value most likely for the pairs of unlabelled rows.
    labels_per_class, diagonal, verbose
        As in `reconstruct_posteriors`.
    unlabelled : scalar or None, default=None
        The value of ``y`` that marks a row without a label. By default every row has one.
    max_references : int, default=2000
        The most rows to keep, at least twice the number of classes. A larger X is sampled, the
        same way every time; the measure is still fitted on all labelled rows.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    measure_ : the fitted measure, or the callable
    prior_ : float, or None if ``p_same`` takes no prior
    references_ : the rows of X that new rows are compared with
    log_odds_ : float
        How strongly the labels favour the chosen naming of the classes over the next best, as
        a natural logarithm. ``fit`` warns below log(10).

    Examples
    --------
    >>> import cdm
    >>> import numpy as np
    >>> def p_same(X, Y):
    ...     return (1 + np.tanh(X) @ np.tanh(Y).T) / 2
    >>> X = np.array([[-2.0], [-0.5], [0.3], [1.0], [2.0]])
    >>> classifier = cdm.ReconstructionClassifier(p_same, unlabelled="?")
    >>> classifier.fit(X, ["low", "?", "?", "?", "high"]).predict([[-0.1], [0.1]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        measure: Any,
        *,
        prior: float | Literal["auto"] = "auto",
        labels_per_class: bool = False,
        unlabelled: Any = None,
        diagonal: Literal["impute", "trust"] = "impute",
        max_references: int = 2000,
        verbose: bool = False,
    ) -> None:
        self.measure = measure
        self.prior = prior
        self.labels_per_class = labels_per_class
        self.unlabelled = unlabelled
        self.diagonal = diagonal
        self.max_references = max_references
        self.verbose = verbose

    def fit(self, X: Rows, y: Labels) -> Self:
        """Fit the measure and reconstruct the references' posteriors; y has one entry a row."""
        (X,) = indexable(X)
        classes, codes = encode(y, _num_samples(X), self.unlabelled)
        _check_options(codes, self.diagonal, self.labels_per_class)
        self._check_parameters(len(classes))
        measure = self.measure
        if hasattr(measure, "fit"):
            labelled = np.flatnonzero(codes >= 0)
            rows = X if len(labelled) == len(codes) else _safe_indexing(X, labelled)
            measure = fitted_copy(measure, rows, classes[codes[labelled]])

        chosen = choose_references(codes, self.max_references)
        references = _safe_indexing(X, chosen)
        prior = self._choose_prior(measure, X, codes, chosen)
        impute = self.diagonal == "impute"
        p_same = _ask(
            measure, references, references, prior, skip_diagonal=impute, verbose=self.verbose
        )
        result = reconstruct(
            p_same,
            codes[chosen],
            impute=impute,
            per_class=self.labels_per_class,
            verbose=self.verbose,
        )
        _warn_if_undecided(result, classes)
        _warn_if_beaten_by_neighbours(result, p_same, codes[chosen])
        self.classes_, self.measure_, self.prior_ = classes, measure, prior
        self.references_, self.log_odds_ = references, result.log_odds
        self._reconstruction = result
        return self

    def predict_proba(self, X: Rows) -> Floats:
        """Return the ``(len(X), classes)`` posteriors, float32 if the measure answers in it."""
        check_is_fitted(self)
        (X,) = indexable(X)
        n_rows = _num_samples(X)
        if n_rows == 0:
            if isinstance(unfrozen(self.measure_), Measure):  # A callable may refuse no rows.
                dtype = _ask(self.measure_, X, self.references_, self.prior_).dtype
                return np.empty((0, len(self.classes_)), dtype)
            return np.empty((0, len(self.classes_)))
        block_rows = max(1, _PAIRS_PER_BLOCK // _num_samples(self.references_))
        blocks = []
        with progress(self.verbose, "classifying", n_rows, "row") as advance:
            for block in gen_batches(n_rows, block_rows):
                rows = _safe_indexing(X, np.arange(block.start, block.stop))
                try:
                    p_same = _ask(self.measure_, rows, self.references_, self.prior_)
                except ValueError as error:
                    if block.start:
                        error.add_note(f"Rows are counted from row {block.start} of X.")
                    raise
                blocks.append(self._reconstruction.extend(p_same).astype(p_same.dtype))
                advance(len(p_same))
        return np.concatenate(blocks)

    def predict(self, X: Rows) -> Array:
        """Return the likeliest class of each row, of shape ``(len(X),)``."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _check_parameters(self, n_classes: int) -> None:
        automatic = isinstance(self.prior, str) and self.prior == "auto"
        if not automatic and not (isinstance(self.prior, Real) and 0 < self.prior < 1):
            raise ValueError(f"prior must be 'auto' or between 0 and 1, got {self.prior!r}.")
        if not isinstance(self.max_references, Integral) or self.max_references < 2 * n_classes:
            raise ValueError(
                f"max_references must be an integer of at least {2 * n_classes}, twice the "
                f"number of classes, got {self.max_references!r}."
            )

    def _choose_prior(self, measure: Any, X: Rows, codes: Indices, chosen: Indices) -> float | None:
        if not _takes_prior(measure):
            if self.prior != "auto":
                raise ValueError("prior was given, but the measure takes none. Leave it at 'auto'.")
            return None
        if self.prior != "auto":
            return float(self.prior)
        shares = np.bincount(codes[codes >= 0]) / np.count_nonzero(codes >= 0)
        if not self.labels_per_class:
            return float(shares @ shares)
        # Chosen counts say nothing of the shares, but unlabelled pairs are a mixture of same
        # and different pairs whose weight is the prior.
        rows = _safe_indexing(X, chosen[codes[chosen] < 0])
        matrix = _ask(measure, rows, rows, 0.5, skip_diagonal=True, verbose=self.verbose)
        even = np.clip(matrix[np.triu_indices(len(matrix), 1)].astype(np.float64), 0, 1)
        best = minimize_scalar(
            lambda prior: -np.log(prior * even + (1 - prior) * (1 - even)).sum(),
            bounds=(1 / len(shares), 0.999),
        )
        return float(best.x)


def _p_same_of(measure: Any) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(unfrozen(measure), "p_same", measure)
    if not callable(function):
        raise TypeError(
            "measure must have a p_same method, or be a callable (X, Y) that returns the "
            f"probabilities of the same class, got {measure!r}."
        )
    return function


def _takes_prior(measure: Any) -> bool:
    function = _p_same_of(measure)
    if isinstance(function, partial) and "prior" in function.keywords:
        return False
    try:
        return "prior" in inspect.signature(function).parameters
    except ValueError:  # Compiled functions may have no signature.
        return False


def _ask(
    measure: Any,
    X: Rows,
    Y: Rows,
    prior: float | None,
    *,
    skip_diagonal: bool = False,
    verbose: bool = False,
) -> Floats:
    options = {} if prior is None else {"prior": prior}
    if verbose and isinstance(unfrozen(measure), Measure):
        options["verbose"] = True
    name = "The measure's p_same"
    matrix = _as_floats(_p_same_of(measure)(X, Y, **options), name)
    expected = _num_samples(X), _num_samples(Y)
    if matrix.shape != expected:
        raise ValueError(f"{name} has shape {matrix.shape}. It must be {expected}: one a pair.")
    _check_probabilities(matrix, name, skip_diagonal=skip_diagonal)
    return matrix


def _as_floats(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a matrix, with rows of equal length.") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a dense matrix of real numbers, got dtype {array.dtype}.")
    return array.astype(answer_dtype(array), copy=False)


def _check_probabilities(matrix: Floats, name: str, *, skip_diagonal: bool) -> None:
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


def _check_options(codes: Indices, diagonal: str, labels_per_class: bool) -> None:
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


def _warn_if_undecided(result: Reconstruction, classes: Array) -> None:
    if result.log_odds < np.log(_DECISIVE_ODDS):
        doubtful = classes[result.rival != np.arange(len(classes))].tolist()
        warnings.warn(
            f"The labels cannot decide which class is which among {doubtful}: they favour the "
            f"chosen naming over another by only {np.exp(result.log_odds):.2g} to 1. Label more "
            "rows of these classes, the less ambiguous the better.",
            UserWarning,
            stacklevel=3,
        )


def _warn_if_beaten_by_neighbours(result: Reconstruction, p_same: Floats, codes: Indices) -> None:
    """A true P(same) gives the Bayes rule, which the nearest neighbour cannot beat."""
    labelled = np.flatnonzero(codes >= 0)
    among, truth = p_same[np.ix_(labelled, labelled)], codes[labelled]
    np.fill_diagonal(among, -np.inf)
    own = result.posteriors[labelled].argmax(axis=1) != truth
    neighbours = truth[among.argmax(axis=1)] != truth
    excess = own.sum() - neighbours.sum()
    if excess > max(0.05 * len(truth), 4 * np.sqrt((own != neighbours).sum())):
        warnings.warn(
            f"The reconstruction gets {own.mean():.0%} of the labelled rows wrong, and their "
            f"nearest neighbours only {neighbours.mean():.0%}: this p_same is no product of these "
            "classes' posteriors. Use cdm.NeighborsClassifier with this measure.",
            UserWarning,
            stacklevel=3,
        )
