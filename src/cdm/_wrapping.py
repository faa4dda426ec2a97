"""How an estimator that wraps a measure fits it, so that a fit is never lost silently."""

import warnings
from typing import Any

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from cdm._types import Array, Labels, Rows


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
    copy = copy_to_fit(measure, argument, stacklevel=4)
    if not isinstance(copy, FrozenEstimator):
        copy.fit(X, y, **fit_params)
    return copy


def copy_to_fit(estimator: Any, name: str, stacklevel: int) -> Any:
    """A clone of the argument ``name``, with a warning if that discards a fit; or a frozen one."""
    if isinstance(estimator, FrozenEstimator):
        check_is_fitted(
            unfrozen(estimator),
            msg=f"{name} is a frozen %(name)s that is not fitted. Fit it before freezing it.",
        )
        return estimator
    if _holds_a_fit(estimator):
        warnings.warn(
            f"{name} is a fitted {type(estimator).__name__}, but a fresh copy is being fitted in "
            "its place. Wrap it in sklearn.frozen.FrozenEstimator to keep its fit, or pass an "
            f"unfitted {name}.",
            UserWarning,
            stacklevel=stacklevel,
        )
    return clone(estimator)


def batch_argument(measure: Any, batch: Labels | None) -> dict[str, Labels]:
    """``batch`` as a keyword for `fitted_copy`, if there is one and the measure's fit takes it."""
    return {"batch": batch} if batch is not None and has_fit_parameter(measure, "batch") else {}


def _holds_a_fit(measure: Any) -> bool:
    if isinstance(measure, Pipeline):
        # It passes for fitted whenever its last step does.
        steps = [step for _, step in measure.steps if not isinstance(step, FrozenEstimator)]
        return any(_holds_a_fit(step) for step in steps if hasattr(step, "fit"))
    try:
        check_is_fitted(measure)
    except NotFittedError:
        return False
    # A measure that needs no fit always passes for fitted.
    return bool(get_tags(measure).requires_fit)
