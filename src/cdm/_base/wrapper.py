"""What is common to measures that are built around another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from cdm._base.measure import Measure, checked_measure
from cdm._base.parts import ColumnsOfPart, unfrozen
from cdm._base.ratio import RatioMeasure
from cdm._engine.items import Items
from cdm._util.types import Floats, Rows


class MeasureWrapper(ColumnsOfPart, RatioMeasure):
    """A measure around ``measure``, or around its fitted copy ``measure_`` once there is one.

    Whether it gives ratios depends on the instance, so `p_same` and `distance` are looked up
    there: callers read ``hasattr`` and the signature to learn what a measure can do.
    """

    measure: Any
    measure_: Any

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

    def _check_fitted(self) -> None:
        self._inner._check_fitted()

    def __sklearn_is_fitted__(self) -> bool:
        try:
            self._check_fitted()
        except NotFittedError:
            return False
        return True

    @property
    def _symmetric(self) -> bool:
        return self._inner._symmetric

    @property
    def _non_negative(self) -> bool:
        """As `TaskMeasure`'s."""
        return self._similarity_is_minus_loss and getattr(self._inner, "_non_negative", True)

    @property
    def _pools(self) -> bool:
        return self._inner._pools

    def _enrol(self, items: Items) -> Items:
        return self._inner._enrol(items)

    @property
    def p_same(self) -> Callable[..., Floats]:
        """``p_same(X, Y=None, *, pairs=None)``: the probability of the same class.

        It takes ``prior=0.5`` if the similarity is a log ratio, and is absent if it has no meaning.
        """
        if self._gives_ratios:
            return super().p_same
        if self._similarity_is_minus_loss and hasattr(self._inner, "p_same"):
            return self._one_minus_loss
        remedy = "Call recalibrate first" if hasattr(self, "recalibrate") else "Use similarity"
        raise AttributeError(f"This {type(self).__name__} has no p_same. {remedy}.")

    @property
    def distance(self) -> Callable[..., Floats]:
        """``distance(X, Y=None, *, pairs=None)``: minus the similarity.

        If that is a log ratio, it is ``1 - p_same`` instead, and takes ``prior=0.5``.
        """
        return super().distance if self._gives_ratios else self._minus_similarity

    def _minus_similarity(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        values = self.similarity(X, Y, pairs=pairs, verbose=verbose)
        np.negative(values, out=values)
        return np.maximum(values, 0, out=values) if self._non_negative else values

    def _one_minus_loss(
        self, X: Rows, Y: Rows | None = None, *, pairs: Any = None, verbose: bool = False
    ) -> Floats:
        values = self.similarity(X, Y, pairs=pairs, verbose=verbose)
        values += 1
        return np.clip(values, 0, 1, out=values)
