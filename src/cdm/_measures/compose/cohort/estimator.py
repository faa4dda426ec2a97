"""Adaptive symmetric score normalisation."""

from typing import Any, Self

from cdm._base.measure import Measure, checked_measure, scorer_of
from cdm._base.parts import batch_argument, fitted_copy
from cdm._base.ratio import Recalibrates
from cdm._base.scorer import Kind, Scorer
from cdm._base.wrapper import MeasureWrapper
from cdm._measures.compose.cohort.scorer import CohortScorer
from cdm._util.types import Labels, Rows
from cdm._util.validation import check_count


class CohortNormalized(MeasureWrapper[CohortScorer], Recalibrates[CohortScorer]):
    """Standardise each score by how both of its items score against a cohort of strangers.

    This is adaptive symmetric normalisation (AS-norm). A score ``s`` becomes the average of
    ``(s - mean) / deviation`` for the query and for the entry, each over its own ``top`` best
    scores against the cohort. It evens out items that score high against everything, as happens
    outside the training domain. A deviation of zero counts as 1.

    It needs no `fit` if ``measure`` is fitted. The result is no log ratio: `p_same`, ``prior``
    and `Gallery.identify` appear on the copy that `recalibrate` returns. Dividing by a deviation
    magnifies rounding, so the arithmetic and a gallery's entries are float64 whatever the type
    of the answers.

    Parameters
    ----------
    measure : a measure
        If it is asymmetric, an entry is judged by the cohort's scores as queries against it.
    cohort : array-like of shape (n_cohort, n_features)
        At least two rows, from the domain of use but not of the classes to be compared. They are
        encoded once, so pass a new array rather than changing this one in place. `cdm.save`
        writes a frame as an array, once the measure is fitted.
    top : int
        At least 2. A smaller cohort is used whole, which is plain symmetric normalisation.

    Attributes
    ----------
    measure_
        The copy that `fit` made. A `sklearn.frozen.FrozenEstimator` is kept as it is.

    Examples
    --------
    >>> plain = cdm.GaussianCDM.from_params([0], [[9]], [[1]])
    >>> measure = cdm.CohortNormalized(plain, [[-4], [-2], [0], [2], [4]], top=3)
    >>> measure.similarity([[3]], [[3], [-3]]).round(1)
    array([[ 0.9, -7.5]])
    >>> hasattr(measure, "p_same")
    False
    """

    # The record is a cache, which serves while the measure and this cohort stay the same.
    _encoded_from: Rows = None

    def __init__(self, measure: Measure, cohort: Rows, *, top: int = 300) -> None:
        self.measure = measure
        self.cohort = cohort
        self.top = top

    def fit(self, X: Rows, y: Labels = None, *, batch: Labels | None = None) -> Self:
        """Fit a copy of the measure, with ``batch`` if it takes that, and drop any calibration."""
        checked_measure(self.measure)
        check_count(self.top, "top", 2)
        measure = fitted_copy(self.measure, X, y, **batch_argument(self.measure, batch))
        scorer = self._scorer_around(scorer_of(measure))
        self.measure_ = measure
        self._use_record(scorer)
        return self

    def _score_kind(self) -> Kind:
        return "raw" if self._fit_record is None else self._fit_record.kind

    def _fitted_record(self) -> CohortScorer:
        inner, last = self._inner._fitted_scorer(), self._fit_record
        current = last and self._encoded_from is self.cohort and last.inner.same_as(inner)
        if not (last and current and last.top == check_count(self.top, "top", 2)):
            last = self._scorer_around(inner).calibrated(last.calibration if last else None)
            self._use_record(last)
        return last

    def _use_record(self, record: CohortScorer) -> None:
        self._fit_record, self._encoded_from = record, self.cohort

    def _saved_record(self, resumable: bool) -> Any:
        # A file holds a frame without its names, so this is the last chance to check them.
        named = hasattr(self.cohort, "columns")
        return self._fitted_record() if named else super()._saved_record(resumable)

    def _scorer_around(self, inner: Scorer) -> CohortScorer:
        top = check_count(self.top, "top", 2)
        return CohortScorer.around(inner, self.cohort, top, type(self).__name__)
