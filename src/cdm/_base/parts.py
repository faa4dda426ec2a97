"""How an estimator that wraps a measure fits it, so that a fit is never lost silently."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from cdm._base.estimator import Estimator, Record
from cdm._base.measure import scorer_of, unfrozen
from cdm._graph.knowledge import Knowledge
from cdm._util.labels import match_share
from cdm._util.types import Array, Labels, Rows
from cdm._util.validation import is_auto
from cdm._util.warn import warn


class ColumnsOfPart:
    """For an estimator whose rows are checked by one of its parts, and not by itself."""

    def _first_part(self) -> Any:
        """The fitted part that meets the rows."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        """The number of columns, if the part that takes the rows records it."""
        return int(self._first_part().n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if the part that takes the rows records them."""
        names: Array = self._first_part().feature_names_in_
        return names


class TakesMeasure(Estimator[Record]):
    """An estimator that takes whatever rows its ``measure`` takes."""

    measure: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.measure, BaseEstimator):
            tags.input_tags = get_tags(self.measure).input_tags
        return tags


class FitsMeasure(ColumnsOfPart, TakesMeasure[Record]):
    """One that fits a copy of it, ``measure_``."""

    measure_: Any

    def _first_part(self) -> Any:
        return self.measure_

    def __sklearn_clone__(self) -> Self:
        # Cross-validation clones first, so `fit` never sees that the measure was fitted.
        twin: Self = super().__sklearn_clone__()
        _warn_of_lost_fit(self.measure, twin.measure, "measure")
        return twin


def fitted_copy(
    measure: Any, X: Rows, y: Labels, argument: str = "measure", /, **fit_params: Any
) -> Any:
    """Fit a clone of the measure, warning if that discards a fit; return a frozen one as it is."""
    if isinstance(measure, type) or not hasattr(measure, "fit"):
        raise TypeError(
            f"measure must be an estimator instance such as cdm.GaussianCDM(), got {measure!r}."
        )
    copy = copy_to_fit(measure, argument)
    if not isinstance(copy, FrozenEstimator):
        copy.fit(X, y, **fit_params)
    return copy


def fitted_for(measure: Any, X: Rows, knowledge: Knowledge) -> Any:
    """A fitted measure as it is; or else a copy, fitted on the rows and on what it can be told."""
    try:
        scorer_of(measure)
        return measure
    except NotFittedError:
        copy = copy_to_fit(measure, "measure")
    needs_labels = get_tags(copy).target_tags.required
    if needs_labels and knowledge.labels.max(initial=-1) < 1:
        raise NotFittedError(
            f"This {type(measure).__name__} is not fitted, and cannot be without labels. Fit it "
            "first, or leave the measure out, so that AutoCDM learns from the rows themselves."
        )
    told = {
        "apart": knowledge.sources if knowledge.sources.max(initial=-1) >= 0 else None,
        "verdicts": np.column_stack([knowledge.pairs, knowledge.same])
        if len(knowledge.same)
        else None,
    }
    taken = {name: own for name, own in told.items() if has_fit_parameter(copy, name)}
    # Labels teach only if they show both a match and a stranger. The ids of a register do not.
    teach = needs_labels or bool(match_share(knowledge.labels[knowledge.labels >= 0]))
    return copy.fit(X, knowledge.labels if teach else None, **taken)


def copy_to_fit(estimator: Any, name: str) -> Any:
    """A clone of the argument ``name``, with a warning if that discards a fit; or a frozen one."""
    if isinstance(estimator, FrozenEstimator):
        check_is_fitted(
            unfrozen(estimator),
            msg=f"{name} is a frozen %(name)s that is not fitted. Fit it before freezing it.",
        )
        return estimator
    copy = clone(estimator)
    _warn_of_lost_fit(estimator, copy, name)
    return copy


def settled(fitted: Any) -> Any:
    """An unfitted copy in which each "auto" setting is what the fit chose."""
    chosen = {
        name: getattr(fitted, f"{name}_")
        for name, value in fitted.get_params(deep=False).items()
        if is_auto(value) and getattr(fitted, f"{name}_", None) is not None
    }
    return clone(fitted).set_params(**chosen)


def batch_argument(measure: Any, batch: Labels | None) -> dict[str, Labels]:
    """``batch`` as a keyword for `fitted_copy`, if there is one and the measure's fit takes it."""
    return {"batch": batch} if batch is not None and has_fit_parameter(measure, "batch") else {}


def _warn_of_lost_fit(given: Any, copy: Any, name: str) -> None:
    if _count_fits(given) > _count_fits(copy):
        warn(
            f"{name} is a fitted {type(given).__name__}, or holds a fit or a calibration, but a "
            "fresh copy is being fitted in its place. Wrap it in sklearn.frozen.FrozenEstimator "
            f"to keep its fit, or pass an unfitted {name}.",
        )


def _count_fits(value: Any) -> int:
    """The calibrations and usable estimators in an argument, at any depth, that are not frozen."""
    if isinstance(value, list | tuple):
        return sum(map(_count_fits, value))
    if not isinstance(value, BaseEstimator) or isinstance(value, FrozenEstimator):
        return 0
    parts = value.get_params(deep=False)
    if "measure" in parts:
        parts["measure"] = getattr(value, "measure_", parts["measure"])
    of_record = getattr(getattr(value, "_fit_record", None), "calibration", None)
    calibrated = (of_record or getattr(value, "_calibration", None)) is not None
    return _is_usable(value) + calibrated + _count_fits(list(parts.values()))


def _is_usable(estimator: BaseEstimator) -> bool:
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError):  # A part, such as a kernel, may have no fit at all.
        return False
    return True
