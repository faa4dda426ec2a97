"""What is common to measures that are built around another."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from cdm._base.estimator import FittedScorer, MeasureEstimator
from cdm._base.measure import Measure, checked_measure, unfrozen
from cdm._base.parts import ColumnsOfPart


class MeasureWrapper(ColumnsOfPart, MeasureEstimator[FittedScorer]):
    """A measure around ``measure``, or around its fitted copy ``measure_`` once there is one.

    It needs no fit if its parts have theirs, so it builds its scorer from theirs when asked.
    """

    measure: Measure
    measure_: Measure

    @property
    def _inner(self) -> Measure:
        return checked_measure(getattr(self, "measure_", self.measure))

    def _first_part(self) -> Any:
        return self._inner

    def _parts(self) -> list[Any]:
        """The estimators among the parameters, the one that meets the rows first."""
        return [self.measure]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        parts = self._parts()
        if all(isinstance(part, BaseEstimator) for part in parts):
            learners = [get_tags(part) for part in parts if not isinstance(part, FrozenEstimator)]
            tags.requires_fit = any(learner.requires_fit for learner in learners)
            tags.target_tags.required = any(learner.target_tags.required for learner in learners)
            inputs = [get_tags(unfrozen(part)).input_tags for part in parts]
            # Many transformers let these through to the measure.
            tags.input_tags = replace(
                inputs[0],
                allow_nan=all(each.allow_nan for each in inputs),
                sparse=all(each.sparse for each in inputs),
            )
        return tags

    def _check_parts(self) -> None:
        """Raise unless every part is fitted."""
        self._inner._fitted_scorer()

    def __sklearn_is_fitted__(self) -> bool:
        try:
            self._check_parts()
        except NotFittedError:
            return False
        return True
