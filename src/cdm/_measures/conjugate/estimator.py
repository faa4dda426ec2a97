"""What the measures with a conjugate prior share: an empirical-Bayes fit, then calibration."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cdm._base.estimator import FittedScorer
from cdm._base.evidence import LearntEvidence
from cdm._base.held_out import CalibrateSetting, calibration_by_folds, check_calibrate
from cdm._base.suspects import Suspects, find_suspects
from cdm._heldout.sampler import check_class_sizes
from cdm._measures.conjugate.numerics import LARGEST, SMALLEST
from cdm._util.columns import Columns
from cdm._util.labels import class_codes
from cdm._util.progress import progress
from cdm._util.types import Doubles, Indices, Labels, Mask, Rows
from cdm._util.unlabelled import on_labelled_rows
from cdm._util.validation import check_matrix, check_training_shape


class ConjugateMeasure(LearntEvidence[FittedScorer]):
    """A subclass gives `_learner`."""

    # Counts and bits have no scale to get wrong.
    _continuous = False

    def __init__(self, *, calibrate: CalibrateSetting = "auto", verbose: bool = False) -> None:
        self.calibrate = calibrate
        self.verbose = verbose

    @abstractmethod
    def _learner(
        self, rows: Rows, codes: Indices, columns: Columns
    ) -> Callable[[Mask], FittedScorer]:
        """Summarise the classes once. The result fits a prior to those that a mask marks."""

    def _check_values(self, X: Rows, name: str) -> Rows:
        return check_matrix(X, name)

    @classmethod
    def _from_scorer(cls, scorer: FittedScorer) -> Self:
        measure = cls(calibrate=False)
        measure._adopt(replace(scorer, given=True))
        return measure

    @on_labelled_rows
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
        codes, columns = class_codes(y, rows.shape[0])[1], Columns.of(self, X, rows.shape)
        check_class_sizes(np.bincount(codes))
        with progress(self.verbose, "fitting", None, "step") as advance:
            learn, suspects = self._learner(rows, codes, columns), Suspects(codes)
            whole = learn(np.ones(codes.max() + 1, bool))
            advance(1)
            if calibrate and len((suspects := find_suspects(rows, codes, whole).report()).rows):
                rows, codes = suspects.without(rows)
                learn = self._learner(rows, codes, columns)
                whole = learn(np.ones(codes.max() + 1, bool))
            calibration = calibration_by_folds(whole, rows, codes, learn, calibrate, advance)
        self.suspects_ = suspects.rows
        self._adopt(whole.calibrated(calibration), rows if self._continuous else None, codes)
        return self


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
