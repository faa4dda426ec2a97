import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from cdm._wrapping import fitted_copy, unfrozen

X, y = np.arange(4.0).reshape(4, 1), [0, 0, 1, 1]


class Recorder(BaseEstimator):
    def fit(self, X, y, batch=None):
        self.seen_ = len(X), y, batch
        return self


class NeedsNoFit(Recorder):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def test_unfrozen_removes_every_wrapper():
    measure = Recorder().fit(X, y)
    assert unfrozen(measure) is measure
    assert unfrozen(FrozenEstimator(FrozenEstimator(measure))) is measure


def test_a_copy_is_fitted_with_the_parameters():
    measure = Recorder()
    assert fitted_copy(measure, X, y, batch="b").seen_ == (4, y, "b")
    assert not hasattr(measure, "seen_")


def test_discarding_a_fit_warns_and_spares_the_original():
    measure = Recorder().fit(X[:2], y[:2])
    with pytest.warns(UserWarning, match="fitted Recorder.*FrozenEstimator"):
        copy = fitted_copy(measure, X, y)
    assert (measure.seen_[0], copy.seen_[0]) == (2, 4)


def test_a_frozen_measure_keeps_its_fit():
    frozen = FrozenEstimator(Recorder().fit(X[:2], y[:2]))
    assert fitted_copy(frozen, X, y, batch="b") is frozen
    assert frozen.seen_ == (2, y[:2], None)


def test_a_measure_that_needs_no_fit_is_refitted_without_a_warning():
    assert fitted_copy(NeedsNoFit().fit(X[:2], y[:2]), X, y).seen_[0] == 4
    frozen = FrozenEstimator(NeedsNoFit())
    assert fitted_copy(frozen, X, y) is frozen


def test_a_frozen_measure_must_be_fitted():
    with pytest.raises(NotFittedError, match="before freezing"):
        fitted_copy(FrozenEstimator(Recorder()), X, y)


@pytest.mark.parametrize("measure", [Recorder, "gaussian", None])
def test_only_estimator_instances_are_taken(measure):
    with pytest.raises(TypeError, match="measure must be an estimator instance"):
        fitted_copy(measure, X, y)
