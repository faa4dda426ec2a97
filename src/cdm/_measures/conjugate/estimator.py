"""What the measures with a conjugate prior share: an empirical-Bayes fit, then calibration."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, gammaln
from sklearn.base import clone

from cdm._base.evidence import EvidenceMeasure
from cdm._base.held_out import (
    CalibrateSetting,
    check_calibrate,
    check_classes,
    held_out_calibration,
)
from cdm._util.progress import progress
from cdm._util.types import Array, Doubles, Indices, Labels, Mask, Rows
from cdm._util.validation import (
    check_column_count,
    check_column_names,
    check_matrix,
    check_training_shape,
    class_codes,
    record_columns,
)

# Beyond these, products of two parameters or counts could leave the range of float64.
SMALLEST, LARGEST = 1e-100, 1e100


class ConjugateMeasure(EvidenceMeasure):
    """A subclass gives `_learner`. Its fitted state is the ``_prior`` that this returns."""

    _prior: Any

    def __init__(self, *, calibrate: CalibrateSetting = "auto", verbose: bool = False) -> None:
        self.calibrate = calibrate
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_prior")

    @abstractmethod
    def _learner(self, rows: Rows, codes: Indices) -> Callable[[Mask], Any]:
        """Summarise the classes once. The result fits a prior to those that a mask marks."""

    def _check_values(self, X: Rows, name: str) -> Rows:
        return check_matrix(X, name)

    def _check_rows(self, X: Rows, name: str) -> Rows:
        check_column_names(self, X, name)
        rows = self._check_values(X, name)
        check_column_count(self, rows.shape[1], name)
        return rows

    @classmethod
    def _from_prior(cls, prior: Any, n_features: int) -> Self:
        measure = cls(calibrate=False)
        measure._prior, measure.n_features_in_ = prior, n_features
        return measure

    def _fitted_prior(self) -> Any:
        self._check_fitted()
        return self._prior

    def fit(self, X: Rows, y: Labels) -> Self:  # type: ignore[override]
        """Learn the prior from rows of at least two classes, by maximising their evidence.

        Parameters
        ----------
        X : array-like of shape (n, n_features)
        y : array-like of shape (n,)
            Class labels of any type. Classes may differ in size, and some may have one row.
        """
        calibrate = check_calibrate(self.calibrate)
        rows = self._check_values(X, "X")
        check_training_shape(rows.shape)
        classes, codes = class_codes(y, rows.shape[0])
        check_classes(codes)
        with progress(self.verbose, "fitting", None, "step") as advance:
            learn = self._learner(rows, codes)

            def refit(kept: Mask) -> ConjugateMeasure:
                measure: ConjugateMeasure = clone(self)
                measure._prior = learn(kept)
                return measure

            whole = refit(np.ones(len(classes), bool))
            advance(1)
            calibration = held_out_calibration(whole, rows, codes, refit, calibrate, advance)
        record_columns(self, X, rows.shape[1])
        self._prior = whole._prior
        self._set_calibration(calibration)
        return self

    def log_evidence(self, D: Rows) -> float:
        """The log probability of the rows ``D``, ``(n, n_features)``, as one class.

        It is the model's own figure, and never calibrated.
        """
        return self._evidence_of_set(D)[0]


def log_rising(start: Array | float, steps: Array) -> Doubles:
    """``lgamma(start + steps) - lgamma(start)``, accurate also when ``start`` is huge."""
    some = np.where(steps > 0, steps, 1.0)
    return np.where(steps > 0, gammaln(some) - betaln(start, some), 0.0)


def check_parameters(*, signed: tuple[str, ...] = (), **given: ArrayLike) -> list[Doubles]:
    """Copies of a prior's parameters, one value a feature. A number serves every feature."""
    arrays = []
    for name, value in given.items():
        try:
            array = np.asarray(value).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError):
            raise TypeError(f"{name} must hold real numbers, one a feature.") from None
        least = -LARGEST if name in signed else SMALLEST
        if (outside := ~((array >= least) & (array <= LARGEST))).any():
            kind = "finite" if name in signed else "positive and finite"
            raise ValueError(
                f"{name} must be {kind}, from {least} to {LARGEST}, but holds {array[outside][0]}."
            )
        arrays.append(array)
    shapes = {array.shape for array in arrays} - {()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
        found = ", ".join(f"{name} {a.shape}" for name, a in zip(given, arrays, strict=True))
        raise ValueError(f"Give one value a feature, in 1-D arrays of one length, not {found}.")
    return [np.full(shape, array) for array in arrays]
