"""Measures that follow from the evidence of a set of rows (Minka, eqs. 11-15)."""

from abc import abstractmethod
from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, Self

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from cdm._base.estimator import FittedScorer, MeasureEstimator
from cdm._base.own_evidence import OwnEvidenceScorer
from cdm._base.ratio import RatioMeasure
from cdm._base.scorer import Scorer
from cdm._calibration.calibration import Calibration
from cdm._util.columns import Columns
from cdm._util.types import Labels, Rows
from cdm._util.validation import check_matrix


def _starting_afresh(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method that sets a user's prior: a calibration of the earlier one no longer holds."""

    @wraps(method)
    def wrapped(self: "EvidenceMeasure", *arguments: Any, **keywords: Any) -> Any:
        before = set(vars(self))
        result = method(self, *arguments, **keywords)
        self.__dict__.pop("_calibration", None)
        self._set_by_class = self._set_by_class | (vars(self).keys() - before)
        return result

    return wrapped


class EvidenceMeasure(RatioMeasure[Any]):
    """Base class of measures defined by a prior over classes. Subclass it to add a family.

    Give `log_evidence`, the log probability of some rows if they are all of one class, with the
    class's parameters integrated out. Two sets A and B then score
    ``log_evidence(A with B) - log_evidence(A) - log_evidence(B)``, and `Gallery`, `evaluate`,
    `recalibrate` and the classifiers work as for any other measure, at one Python call a pair.
    Override `fit` if the prior is to be learnt; otherwise the measure needs no fit.

    Examples
    --------
    Counts that are Poisson within a class, with an exponential prior on the rate:

    >>> from scipy.special import gammaln
    >>> class PoissonCDM(cdm.EvidenceMeasure):
    ...     def log_evidence(self, D):
    ...         totals = np.sum(D, axis=0)
    ...         kernel = gammaln(1 + totals) - (1 + totals) * np.log(1 + len(D))
    ...         return kernel.sum() - gammaln(np.add(D, 1)).sum()
    >>> PoissonCDM().p_same([[5]], [[6], [0]]).round(2)
    array([[0.88, 0.15]])
    """

    _calibration: Calibration | None = None
    _set_by_class: frozenset[str] = frozenset()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("__init__", "fit", "partial_fit"):
            method = getattr(cls, name, None)
            if isfunction(method) and not method.__module__.startswith("cdm."):
                setattr(cls, name, _starting_afresh(method))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = type(self).fit is not EvidenceMeasure.fit
        return tags

    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Note the columns of ``X``, and drop any calibration. A fixed prior learns nothing."""
        Columns.of(self, X, check_matrix(X, "X").shape).record_on(self)
        self.__dict__.pop("_calibration", None)
        return self

    @abstractmethod
    def log_evidence(self, D: Rows) -> float:
        """The log probability of the rows ``D``, ``(n, n_features)``, as one class."""

    def log_ratio(self, D: Rows) -> float:
        """The log evidence that the rows ``D`` are one class, over each being its own (eq. 19).

        Like `log_evidence` it is the model's own figure, and never calibrated.
        """
        together, apart = self._fitted_scorer().evidence_of_set(D)
        return float(together - apart)

    def _fitted_record(self) -> Any:
        check_is_fitted(self)
        # A note that was merely attached to the object is no part of its prior.
        state = {
            name: value
            for name, value in sorted(vars(self).items())
            if name in self._set_by_class or name.endswith("_") or hasattr(type(self), name)
            if name not in ("verbose", "_calibration", "_set_by_class")
        }
        columns, definition = Columns.recorded_on(self), (type(self), state)
        return OwnEvidenceScorer(definition, self, columns=columns, calibration=self._calibration)

    def _use_record(self, record: Scorer) -> None:
        self._calibration = record.calibration


class LearntEvidence(EvidenceMeasure, MeasureEstimator[FittedScorer]):
    """A family of the library, whose fit makes a scorer of its own."""

    def _fitted_record(self) -> FittedScorer:
        scorer: FittedScorer = MeasureEstimator._fitted_record(self)
        return scorer

    def _use_record(self, record: Scorer) -> None:
        self._fit_record = record

    def log_evidence(self, D: Rows) -> float:
        """The log density or probability of the rows ``D``, ``(n, n_features)``, as one class.

        It is never calibrated. Under length normalisation it is that of the normalised rows.
        """
        return float(self._fitted_scorer().evidence_of_set(D)[0])
