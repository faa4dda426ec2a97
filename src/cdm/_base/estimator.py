"""The scikit-learn side of everything that is fitted: settings in, one immutable record out."""

from abc import ABC
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from cdm._base.measure import Measure
from cdm._base.scorer import Scorer
from cdm._base.usual_rows import UsualRows
from cdm._util.labels import match_share
from cdm._util.types import Indices, Rows

Record = TypeVar("Record")
FittedScorer = TypeVar("FittedScorer", bound=Scorer)


if TYPE_CHECKING:
    costly = property
else:

    class costly(property):
        """An attribute that is built when asked for, and so is kept from a notebook's display."""


class Estimator(BaseEstimator, ABC, Generic[Record]):  # type: ignore[misc]
    """All that a fit learns is one record. The public attributes only show it."""

    _fit_record: Record | None = None

    def _fitted_record(self) -> Record:
        if self._fit_record is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        return self._fit_record

    def _use_record(self, record: Record) -> None:
        self._fit_record = record

    def _saved_record(self, resumable: bool) -> Any:
        """What a file holds of the fit. Only if ``resumable`` may that include training rows."""
        with suppress(NotFittedError):
            return self._fitted_record()

    def __dir__(self) -> list[str]:
        # To display an estimator or complete a name, a notebook reads every attribute listed here.
        # That must neither build a square matrix nor finish a partial fit.
        ready = getattr(self._fit_record, "ready", True)
        hidden = costly if ready else property
        names = object.__dir__(self)
        cheap = (name for name in names if not isinstance(getattr(type(self), name, 0), hidden))
        cheap = (name for name in cheap if ready or name != "prior_")
        return [name for name in cheap if hasattr(self, name)]


class MeasureEstimator(Measure, Estimator[FittedScorer]):
    """An estimator whose record is a scorer.

    One that needs no fit of its own builds the scorer from its parameters, in `_fitted_record`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _fitted_scorer(self) -> FittedScorer:
        return self._fitted_record()

    def _adopt(self, scorer: FittedScorer, rows: Rows = None, codes: Indices | None = None) -> None:
        """End a fit that can no longer fail.

        Later rows are compared with any ``rows`` that are given, and ``codes`` give the prior.
        """
        if rows is not None:
            scorer = replace(scorer, usual=UsualRows.of(rows, codes))
        if codes is not None and scorer.prior is None:
            scorer = replace(scorer, prior=match_share(codes))
        scorer.columns.record_on(self)
        self._use_record(scorer)


def output_setting(estimator: Any) -> str | None:
    """What ``set_output(transform=...)`` was given, which scikit-learn has no getter for."""
    setting: str | None = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    return setting
