"""How an estimator that wraps a measure fits it, so that a fit is never lost silently."""

import warnings
from typing import Any

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from cdm._types import Labels, Rows


def unfrozen(measure: Any) -> Any:
    """Return the measure inside any number of ``FrozenEstimator`` wrappers."""
    while isinstance(measure, FrozenEstimator):
        measure = measure.estimator
    return measure


def fitted_copy(
    measure: Any, X: Rows, y: Labels, argument: str = "measure", /, **fit_params: Any
) -> Any:
    """Fit a clone of the measure, warning if that discards a fit; return a frozen one as it is.

    Call it straight from ``fit``: the warning points at that method's caller.
    """
    if isinstance(measure, type) or not hasattr(measure, "fit"):
        raise TypeError(
            f"measure must be an estimator instance such as cdm.GaussianCDM(), got {measure!r}."
        )
    if isinstance(measure, FrozenEstimator):
        check_is_fitted(
            unfrozen(measure),
            msg=f"{argument} is a frozen %(name)s that is not fitted. Fit it before freezing it.",
        )
        return measure
    if _holds_a_fit(measure):
        warnings.warn(
            f"{argument} is a fitted {type(measure).__name__}, but a fresh copy is being fitted in "
            "its place. Wrap it in sklearn.frozen.FrozenEstimator to keep its fit, or pass an "
            f"unfitted {argument}.",
            UserWarning,
            stacklevel=3,
        )
    copy = clone(measure)
    copy.fit(X, y, **fit_params)
    return copy


def _holds_a_fit(measure: Any) -> bool:
    try:
        check_is_fitted(measure)
    except NotFittedError:
        return False
    # A measure that needs no fit always passes for fitted.
    return bool(get_tags(measure).requires_fit)
