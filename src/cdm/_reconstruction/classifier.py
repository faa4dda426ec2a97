"""A classifier from the posteriors that a measure's ``p_same`` implies."""

import copy
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.base import ClassifierMixin
from sklearn.utils import gen_batches, indexable

from cdm._base.measure import Measure, unfrozen
from cdm._base.parts import FitsMeasure, fitted_copy
from cdm._reconstruction.asking import ask, takes_prior
from cdm._reconstruction.factorisation import Reconstruction, reconstruct
from cdm._reconstruction.from_matrix import check_options, warn_if_undecided
from cdm._reconstruction.partial_labels import choose_references, encode
from cdm._util.progress import progress
from cdm._util.types import Array, Floats, Indices, Labels, Rows
from cdm._util.validation import length, take_rows
from cdm._util.warn import warn

_PAIRS_PER_BLOCK = 2**20


class ReconstructionClassifier(ClassifierMixin, FitsMeasure[Reconstruction]):  # type: ignore[misc]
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
        The value of ``y`` that marks a row without a label. By default that is -1, unless the
        labels are just -1 and 1 or include other negative numbers.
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
        measure: Measure | Callable[..., Any],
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
        classes, codes = encode(y, length(X), self.unlabelled)
        check_options(codes, self.diagonal, self.labels_per_class)
        self._check_parameters(len(classes))
        measure: Any = self.measure
        if hasattr(measure, "fit"):
            labelled = np.flatnonzero(codes >= 0)
            rows = X if len(labelled) == len(codes) else take_rows(X, labelled)
            measure = fitted_copy(_for_known_classes(measure), rows, classes[codes[labelled]])

        chosen = choose_references(codes, self.max_references)
        references = take_rows(X, chosen)
        prior = self._choose_prior(measure, X, codes, chosen)
        impute = self.diagonal == "impute"
        p_same = ask(
            measure, references, references, prior, skip_diagonal=impute, verbose=self.verbose
        )
        result = reconstruct(
            p_same,
            codes[chosen],
            impute=impute,
            per_class=self.labels_per_class,
            verbose=self.verbose,
        )
        warn_if_undecided(result, classes)
        _warn_if_beaten_by_neighbours(result, p_same, codes[chosen])
        self.classes_, self.measure_, self.prior_ = classes, measure, prior
        self.references_, self.log_odds_ = references, result.log_odds
        self._use_record(result)
        return self

    def predict_proba(self, X: Rows) -> Floats:
        """Return the ``(len(X), classes)`` posteriors, float32 if the measure answers in it."""
        reconstruction = self._fitted_record()
        (X,) = indexable(X)
        n_rows = length(X)
        if n_rows == 0:
            if isinstance(unfrozen(self.measure_), Measure):  # A callable may refuse no rows.
                dtype = ask(self.measure_, X, self.references_, self.prior_).dtype
                return np.empty((0, len(self.classes_)), dtype)
            return np.empty((0, len(self.classes_)))
        block_rows = max(1, _PAIRS_PER_BLOCK // length(self.references_))
        blocks = []
        with progress(self.verbose, "classifying", n_rows, "row") as advance:
            for block in gen_batches(n_rows, block_rows):
                rows = take_rows(X, np.arange(block.start, block.stop))
                try:
                    p_same = ask(self.measure_, rows, self.references_, self.prior_)
                except ValueError as error:
                    if block.start:
                        error.add_note(f"Rows are counted from row {block.start} of X.")
                    raise
                blocks.append(reconstruction.extend(p_same).astype(p_same.dtype))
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
        if not takes_prior(measure):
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
        rows = take_rows(X, chosen[codes[chosen] < 0])
        matrix = ask(measure, rows, rows, 0.5, skip_diagonal=True, verbose=self.verbose)
        even = np.clip(matrix[np.triu_indices(len(matrix), 1)].astype(np.float64), 0, 1)
        best = minimize_scalar(
            lambda prior: -np.log(prior * even + (1 - prior) * (1 - even)).sum(),
            bounds=(1 / len(shares), 0.999),
        )
        return float(best.x)


def _for_known_classes(measure: Any) -> Any:
    """The default curve is cautious about new classes, and this classifier meets none."""
    if isinstance(measure, Measure) and getattr(measure, "calibrate", None) == "auto":
        return copy.copy(measure).set_params(calibrate="affine")
    return measure


def _warn_if_beaten_by_neighbours(result: Reconstruction, p_same: Floats, codes: Indices) -> None:
    """A true P(same) gives the Bayes rule, which the nearest neighbour cannot beat."""
    labelled = np.flatnonzero(codes >= 0)
    among, truth = p_same[np.ix_(labelled, labelled)], codes[labelled]
    np.fill_diagonal(among, -np.inf)
    own = result.posteriors[labelled].argmax(axis=1) != truth
    neighbours = truth[among.argmax(axis=1)] != truth
    excess = own.sum() - neighbours.sum()
    if excess > max(0.05 * len(truth), 4 * np.sqrt((own != neighbours).sum())):
        warn(
            f"The reconstruction gets {own.mean():.0%} of the labelled rows wrong, and their "
            f"nearest neighbours only {neighbours.mean():.0%}: this p_same is no product of these "
            "classes' posteriors. Use cdm.NeighborsClassifier with this measure.",
        )
